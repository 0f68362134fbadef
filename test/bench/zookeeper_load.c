/*
 * A load generator for any server of ZooKeeper's protocol on the loopback address.
 *
 * Usage: zookeeper_load PORT get|set|mix|create|multi CONNECTIONS IN_FLIGHT SECONDS [NODES]
 *
 * Each connection has a session and keeps IN_FLIGHT requests outstanding. get, set and mix (nine
 * gets to one set) pick among NODES nodes of 100 bytes under /load, which are made if missing.
 * create adds sequential nodes under /queue. multi stores an offset in each of 100 neighbouring
 * nodes, as one operation. Prints operations a second. Any reply that is an error
 * or is out of order ends the run with a failure.
 */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "zookeeper/protocol.h"

#define VALUE_BYTES 100
#define MAX_IN_FLIGHT 256
#define BUFFER_BYTES (MAX_IN_FLIGHT * 256)
#define MULTI_NODES 100
#define MAX_MULTIS_IN_FLIGHT 8
#define SILENCE_MS 30000

typedef struct Client
{
	int		socket;
	int32_t sent; /* the xid of the latest request */
	int32_t answered;
	size_t	held; /* bytes of input */
	char	input[BUFFER_BYTES];
} Client;

static char	  output[BUFFER_BYTES];
static size_t output_length;
static size_t frame_start;
static long	  nodes;

static double
now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double) time.tv_sec + (double) time.tv_nsec / 1e9;
}

static int32_t
int_at(const char *bytes)
{
	uint32_t value;

	memcpy(&value, bytes, sizeof(value));
	return (int32_t) ntohl(value);
}

static void
put_bytes(const void *bytes, size_t length)
{
	memcpy(output + output_length, bytes, length);
	output_length += length;
}

static void
put_int(int32_t value)
{
	put_bytes(&(uint32_t){htonl(value)}, 4);
}

static void
put_buffer(const char *bytes, size_t length)
{
	put_int((int32_t) length);
	put_bytes(bytes, length);
}

static void
put_string(const char *string)
{
	put_buffer(string, strlen(string));
}

static void
put_value(void)
{
	static const char value[VALUE_BYTES] = "value";

	put_buffer(value, sizeof(value));
}

static void
begin_frame(void)
{
	frame_start = output_length;
	put_int(0);
}

static void
end_frame(void)
{
	uint32_t length = htonl(output_length - frame_start - FRAME_PREFIX_BYTES);

	memcpy(output + frame_start, &length, sizeof(length));
}

static void
begin_request(Client *client, Opcode opcode)
{
	begin_frame();
	put_int(++client->sent);
	put_int(opcode);
}

static void
put_create(Client *client, const char *path, CreateMode mode)
{
	begin_request(client, OP_CREATE);
	put_string(path);
	put_value();
	put_int(1);
	put_int(31);
	put_string("world");
	put_string("anyone");
	put_int(mode);
	end_frame();
}

static const char *
node_path(long number)
{
	static char path[32];

	(void) snprintf(path, sizeof(path), "/load/%ld", number);
	return path;
}

static void
load_get(Client *client)
{
	begin_request(client, OP_GET_DATA);
	put_string(node_path(random() % nodes));
	put_bytes("", 1);
	end_frame();
}

static void
load_set(Client *client)
{
	begin_request(client, OP_SET_DATA);
	put_string(node_path(random() % nodes));
	put_value();
	put_int(-1);
	end_frame();
}

static void
load_mix(Client *client)
{
	(random() % 10 == 0 ? load_set : load_get)(client);
}

static void
load_create(Client *client)
{
	put_create(client, "/queue/item-", CREATE_SEQUENTIAL);
}

static void
put_multi_header(Opcode opcode)
{
	put_int(opcode);
	put_bytes(&(char){opcode == OP_ERROR}, 1);
	put_int(-1);
}

static void
load_multi(Client *client)
{
	long first = random();

	begin_request(client, OP_MULTI);
	for (long number = first; number < first + MULTI_NODES; number++)
	{
		put_multi_header(OP_SET_DATA);
		put_string(node_path(number % nodes));
		put_string("12345678");
		put_int(-1);
	}
	put_multi_header(OP_ERROR);
	end_frame();
}

static void
flush(const Client *client)
{
	if (output_length > 0 &&
		send(client->socket, output, output_length, MSG_NOSIGNAL) != (ssize_t) output_length)
		err(1, "send");
	output_length = 0;
}

/* Reads once, and returns the number of replies that this completed. */
static int
receive(Client *client, Status tolerated)
{
	ssize_t got =
		recv(client->socket, client->input + client->held, sizeof(client->input) - client->held, 0);
	size_t at = 0;
	int	   replies = 0;

	if (got <= 0)
		errx(1, "the server closed a connection");
	client->held += got;
	while (client->held - at >= FRAME_PREFIX_BYTES &&
		   client->held - at - FRAME_PREFIX_BYTES >= (size_t) int_at(client->input + at))
	{
		const char *reply = client->input + at + FRAME_PREFIX_BYTES;
		int32_t		status = int_at(reply + 12);

		if (int_at(reply) != ++client->answered || (status != ZK_OK && status != tolerated))
			errx(1, "request %d got reply %d with status %d", client->answered, int_at(reply),
				 status);
		at += FRAME_PREFIX_BYTES + int_at(client->input + at);
		replies++;
	}
	client->held -= at;
	memmove(client->input, client->input + at, client->held);
	return replies;
}

static void
finish(Client *client, Status tolerated)
{
	flush(client);
	while (client->answered < client->sent)
		receive(client, tolerated);
}

static void
open_session(Client *client, long port)
{
	static const char  zeros[PASSWORD_BYTES];
	struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
	char			   reply[FRAME_PREFIX_BYTES + 37];

	client->socket = socket(AF_INET, SOCK_STREAM, 0);
	if (connect(client->socket, (struct sockaddr *) &address, sizeof(address)) != 0)
		err(1, "connect");
	setsockopt(client->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	begin_frame();
	put_bytes(zeros, 4 + 8); /* version, last zxid */
	put_int(SILENCE_MS);
	put_bytes(zeros, 8); /* session */
	put_buffer(zeros, PASSWORD_BYTES);
	put_bytes(zeros, 1); /* read-only */
	end_frame();
	flush(client);
	if (recv(client->socket, reply, sizeof(reply), MSG_WAITALL) != sizeof(reply))
		errx(1, "the server gave no session");
}

static void
make_nodes(Client *client)
{
	put_create(client, "/load", CREATE_PERSISTENT);
	put_create(client, "/queue", CREATE_PERSISTENT);
	for (long number = 0; number < nodes; number++)
	{
		put_create(client, node_path(number), CREATE_PERSISTENT);
		if (client->sent - client->answered == MAX_IN_FLIGHT)
			finish(client, ZK_NODE_EXISTS);
	}
	finish(client, ZK_NODE_EXISTS);
}

static double
run(Client *clients, long count, long in_flight, double seconds, void (*load)(Client *))
{
	int	   poller = epoll_create1(0);
	double start = now();
	long   operations = 0;

	for (Client *client = clients; client < clients + count; client++)
	{
		epoll_ctl(poller, EPOLL_CTL_ADD, client->socket, &(struct epoll_event){EPOLLIN, {client}});
		for (int i = 0; i < in_flight; i++)
			load(client);
		flush(client);
	}
	while (now() < start + seconds)
	{
		struct epoll_event events[256];
		int				   ready = epoll_wait(poller, events, 256, SILENCE_MS);

		if (ready == 0)
			errx(1, "the server is silent");
		for (int i = 0; i < ready; i++)
		{
			Client *client = events[i].data.ptr;

			for (int replies = receive(client, ZK_OK); replies > 0; replies--, operations++)
				load(client);
			flush(client);
		}
	}
	return (double) operations / (now() - start);
}

static long
number_within(const char *text, long max)
{
	char *end;
	long  number = strtol(text, &end, 10);

	if (*end != '\0' || number < 1 || number > max)
		errx(2, "\"%s\" is not a number from 1 to %ld", text, max);
	return number;
}

int
main(int argc, char **argv)
{
	static const char *const names[] = {"get", "set", "mix", "create", "multi"};
	static void (*const loads[])(Client *) = {load_get, load_set, load_mix, load_create,
											  load_multi};
	int		load = 0;
	long	count;
	Client *clients;

	while (argc >= 6 && load < 5 && strcmp(argv[2], names[load]) != 0)
		load++;
	if (argc < 6 || load == 5)
		errx(2, "arguments: PORT get|set|mix|create|multi CONNECTIONS IN_FLIGHT SECONDS [NODES]");
	count = number_within(argv[3], 10000);
	nodes = argc > 6 ? number_within(argv[6], INT32_MAX) : 10000;
	clients = calloc(count, sizeof(Client));
	if (clients == NULL)
		err(1, "calloc");

	open_session(&clients[0], number_within(argv[1], UINT16_MAX));
	make_nodes(&clients[0]);
	for (int i = 1; i < count; i++)
		open_session(&clients[i], number_within(argv[1], UINT16_MAX));
	printf("%.0f\n", run(clients, count,
						 number_within(argv[4], loads[load] == load_multi ? MAX_MULTIS_IN_FLIGHT
																		  : MAX_IN_FLIGHT),
						 (double) number_within(argv[5], 3600), loads[load]));
	for (int i = 0; i < count; i++)
	{
		begin_request(&clients[i], OP_CLOSE_SESSION);
		end_frame();
		finish(&clients[i], ZK_OK);
	}
	free(clients);
	return 0;
}
