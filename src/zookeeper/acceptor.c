#include "postgres.h"

#include <netinet/tcp.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/ip.h"
#include "storage/fd.h"
#include "utils/varlena.h"
#include "zookeeper/acceptor.h"
#include "zookeeper/connection.h"
#include "zookeeper/hosts.h"
#include "zookeeper/poller.h"
#include "zookeeper/security.h"
#include "zookeeper/zookeeper.h"

#define MAX_PORTS 64

/* This process reads few tables, so PostgreSQL can do with fewer descriptors than usual. */
#define FILES_FOR_POSTGRES 128
#define FILES_RESERVED (FILES_FOR_POSTGRES + MAX_PORTS + 32)

/* So that a flood of new clients does not keep us from the old ones. */
#define ACCEPTS_AT_ONCE 128

typedef struct ListenPort
{
	pgsocket socket;
	bool	 secure;
	uint32	 polled_for;
} ListenPort;

static ListenPort ports[MAX_PORTS];
static int		  port_count;
static int		  capacity;

static void
claim_descriptors(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
		limit.rlim_cur = limit.rlim_max;
	max_safe_fds = Min(max_safe_fds, FILES_FOR_POSTGRES);
	capacity = Max((int) Min(limit.rlim_cur, PG_INT32_MAX) - FILES_RESERVED, 1);
}

static bool
turn_on(pgsocket socket, int level, int option)
{
	return setsockopt(socket, level, option, &(int){1}, sizeof(int)) == 0;
}

/* Returns 0 or an errno. */
static int
listen_at(const struct addrinfo *address, bool secure)
{
	pgsocket fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int		 error;

	if (fd == PGINVALID_SOCKET)
		return errno;

	/* Accepted sockets inherit TCP_NODELAY. */
	if (turn_on(fd, SOL_SOCKET, SO_REUSEADDR) && turn_on(fd, IPPROTO_TCP, TCP_NODELAY) &&
		(address->ai_family != AF_INET6 || turn_on(fd, IPPROTO_IPV6, IPV6_V6ONLY)) &&
		bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
	{
		ports[port_count++] = (ListenPort){fd, secure};
		return 0;
	}
	error = errno;
	close(fd);
	return error;
}

static bool
is_bound(const struct addrinfo *address)
{
	for (int i = 0; i < port_count; i++)
	{
		SockAddr bound = {.salen = sizeof(bound.addr)};

		if (getsockname(ports[i].socket, (struct sockaddr *) &bound.addr, &bound.salen) == 0 &&
			bound.salen == address->ai_addrlen &&
			memcmp(&bound.addr, address->ai_addr, bound.salen) == 0)
			return true;
	}
	return false;
}

/* Returns NULL, or why not. Of a host's addresses, those that this machine lacks are skipped. */
static const char *
listen_on(const char *host, int port)
{
	struct addrinfo	 hint = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
	struct addrinfo *addresses = NULL;
	bool			 listening = false;
	const char		*refusal = NULL;
	int error = pg_getaddrinfo_all(strcmp(host, "*") == 0 ? NULL : host, psprintf("%d", port),
								   &hint, &addresses);

	if (error != 0)
		return gai_strerror(error);
	for (const struct addrinfo *address = addresses; address; address = address->ai_next)
	{
		if ((refusal = security_expose(address->ai_addr)) != NULL)
			break;
		error = is_bound(address) ? 0
				: port_count == MAX_PORTS
					? EMFILE
					: listen_at(address, port == setting_zookeeper_secure_port);
		if (error != 0 && error != EAFNOSUPPORT && error != EADDRNOTAVAIL)
		{
			listening = false;
			break;
		}
		listening |= error == 0;
	}
	pg_freeaddrinfo_all(hint.ai_family, addresses);
	return refusal != NULL || listening ? refusal : strerror(error);
}

static void
poll_ports(uint32 wanted)
{
	for (int i = 0; i < port_count; i++)
		if (!poller_change(ports[i].socket, &ports[i].polled_for, wanted, NULL))
			ereport(ERROR, errcode_for_socket_access(), errmsg("could not poll a socket: %m"));
}

static const char *
listen_on_all(List *hosts, int port)
{
	for (int i = 0; port != 0 && i < list_length(hosts); i++)
	{
		const char *host = list_nth(hosts, i);
		const char *problem = listen_on(host, port);

		if (problem != NULL)
			return psprintf("could not listen on \"%s\", port %d: %s", host, port, problem);
	}
	return NULL;
}

const char *
acceptor_open(void)
{
	const char *problem = security_prepare();
	List	   *hosts;

	if (!SplitGUCList(pstrdup(setting_zookeeper_listen_addresses), ',', &hosts) || hosts == NIL)
		return "coord.zookeeper_listen_addresses is not a list of hosts";
	if (problem == NULL)
		problem = listen_on_all(hosts, setting_zookeeper_port);
	if (problem == NULL)
		problem = listen_on_all(hosts, setting_zookeeper_secure_port);
	if (problem != NULL)
	{
		while (port_count > 0)
			close(ports[--port_count].socket);
		return problem;
	}
	claim_descriptors();
	poll_ports(POLL_READABLE);
	return NULL;
}

/* The one that has had longest to say what it wants or who it is, which may be the newest. */
static Connection *
oldest_stranger(void)
{
	dlist_iter iter;

	dlist_foreach (iter, &all_connections)
	{
		Connection *connection = dlist_container(Connection, all_link, iter.cur);

		if (connection->phase == PHASE_GREETING
				? connection->requests == 0
				: connection->phase != PHASE_CLOSED && connection_is_stranger(connection))
			return connection;
	}
	pg_unreachable();
}

static bool
accept_one(const ListenPort *port)
{
	SockAddr	address = {.salen = sizeof(address.addr)};
	pgsocket	socket = accept4(port->socket, (struct sockaddr *) &address.addr, &address.salen,
								 SOCK_NONBLOCK | SOCK_CLOEXEC);
	Connection *connection;

	if (socket == PGINVALID_SOCKET)
	{
		/* The client stays in the kernel's queue, which would wake us without end. */
		if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
			poll_ports(0);
		return false;
	}
	connection = connection_create(socket, &address);
	if (!hosts_enter(&address))
		connection_close(connection,
						 "its address has used up coord.zookeeper_max_client_connections");
	else if (open_connections > capacity)
		connection_close(oldest_stranger(), "the limit on open files allows no more connections");
	if (port->secure)
		connection_start_tls(connection);
	return true;
}

void
acceptor_accept(void)
{
	for (int i = 0; i < port_count; i++)
		for (int accepted = 0; accepted < ACCEPTS_AT_ONCE && accept_one(&ports[i]);)
			accepted++;
}

void
acceptor_resume(void)
{
	poll_ports(POLL_READABLE);
}

int
acceptor_capacity(void)
{
	return capacity;
}
