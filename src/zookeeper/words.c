/* Tools parse these answers, so their layout is ZooKeeper's. What we cannot tell is left out. */
#include "postgres.h"

#include <sys/utsname.h>

#include "miscadmin.h"
#include "zookeeper/acceptor.h"
#include "zookeeper/feed.h"
#include "zookeeper/reserved.h"
#include "zookeeper/role.h"
#include "zookeeper/translate.h"
#include "zookeeper/watches.h"
#include "zookeeper/words.h"
#include "zookeeper/zookeeper.h"

#define VERSION_LINE ZOOKEEPER_VERSION ", built on PostgreSQL " PG_MAJORVERSION

/* A census that takes longer than this is kept for a hundred times as long as it took. */
#define CENSUS_QUICK_US 20000
#define CENSUS_SHELF_LIFE 100

typedef struct Census
{
	int64 nodes;
	int64 ephemerals;
	int64 bytes; /* of paths and data */
} Census;

static bool
count_node(const TreeNode *node, void *argument)
{
	Census *census = argument;

	census->nodes++;
	census->ephemerals += node->session != 0;
	census->bytes += (int64) (strlen(node->path) + blob_length(&node->data));
	return true;
}

static Census
take_census(const Caller *caller)
{
	static Census latest;
	static Moment fresh_until;
	Moment		  start = clock_now();
	Census		  census = {0};
	Moment		  took;

	if (start < fresh_until)
		return latest;
	census.nodes = list_length(reserved_below(caller, "/", true));
	tree_subtree(caller, "/", count_node, &census);
	took = clock_now() - start;
	fresh_until = took > CENSUS_QUICK_US ? start + CENSUS_SHELF_LIFE * took : 0;
	latest = census;
	return census;
}

static int64
outstanding_requests(void)
{
	int64	   count = 0;
	dlist_iter iter;

	dlist_foreach (iter, &all_connections)
	{
		const Connection *connection = dlist_container(Connection, all_link, iter.cur);

		if (connection->phase == PHASE_OPEN)
			count += connection->requests;
	}
	return count;
}

static double
mean_latency_ms(const Traffic *traffic)
{
	return (double) traffic->total_latency / 1000 / (double) Max(traffic->answered, 1);
}

static void
answer_ruok(const Caller *caller, StringInfo out)
{
	appendStringInfoString(out, "imok");
}

static void
answer_isro(const Caller *caller, StringInfo out)
{
	appendStringInfoString(out, listener_role->read_only ? "ro" : "rw");
}

static void
list_connections(StringInfo out, bool in_full)
{
	dlist_iter iter;

	dlist_foreach (iter, &all_connections)
	{
		const Connection *connection = dlist_container(Connection, all_link, iter.cur);
		const Traffic	 *traffic = &connection->traffic;

		if (connection->phase == PHASE_CLOSED)
			continue;
		appendStringInfo(out, " /%s[%d](queued=%d,recved=%llu,sent=%llu",
						 translate_address(&connection->address), connection->session != 0,
						 connection->requests, (unsigned long long) traffic->received,
						 (unsigned long long) traffic->sent);
		if (in_full && connection->session != 0)
			appendStringInfo(out, ",sid=0x%llx,to=%d,lzxid=0x%llx,minlat=%d,avglat=%.0f,maxlat=%d",
							 (unsigned long long) connection->session, connection->timeout_ms,
							 (unsigned long long) connection->zxid,
							 (int) (traffic->min_latency / 1000), mean_latency_ms(traffic),
							 (int) (traffic->max_latency / 1000));
		appendStringInfoString(out, ")\n");
	}
	appendStringInfoChar(out, '\n');
}

static void
answer_cons(const Caller *caller, StringInfo out)
{
	list_connections(out, true);
}

static const char *
mode(void)
{
	return listener_role->read_only ? "read-only" : "standalone";
}

static void
introduce(StringInfo out)
{
	appendStringInfoString(out, "Zookeeper version: " VERSION_LINE "\n");
	if (listener_role->read_only)
		appendStringInfoString(out, "READ-ONLY mode; serving only read-only clients\n");
}

static void
summarize(const Caller *caller, StringInfo out)
{
	appendStringInfo(
		out,
		"Latency min/avg/max: %d/%.4f/%d\n"
		"Received: %llu\n"
		"Sent: %llu\n"
		"Connections: %d\n"
		"Outstanding: %lld\n"
		"Zxid: 0x%llx\n"
		"Mode: %s\n"
		"Node count: %lld\n",
		(int) (all_traffic.min_latency / 1000), mean_latency_ms(&all_traffic),
		(int) (all_traffic.max_latency / 1000), (unsigned long long) all_traffic.received,
		(unsigned long long) all_traffic.sent, open_connections, (long long) outstanding_requests(),
		(unsigned long long) feed_horizon(), mode(), (long long) take_census(caller).nodes);
}

static void
answer_srvr(const Caller *caller, StringInfo out)
{
	introduce(out);
	summarize(caller, out);
}

static void
answer_stat(const Caller *caller, StringInfo out)
{
	introduce(out);
	appendStringInfoString(out, "Clients:\n");
	list_connections(out, false);
	summarize(caller, out);
}

static void
metric(StringInfo out, const char *name, uint64 value)
{
	appendStringInfo(out, "zk_%s\t" UINT64_FORMAT "\n", name, value);
}

static void
answer_mntr(const Caller *caller, StringInfo out)
{
	Census census = take_census(caller);

	appendStringInfo(out, "zk_version\t%s\nzk_server_state\t%s\nzk_avg_latency\t%.4f\n",
					 VERSION_LINE, mode(), mean_latency_ms(&all_traffic));
	metric(out, "min_latency", all_traffic.min_latency / 1000);
	metric(out, "max_latency", all_traffic.max_latency / 1000);
	metric(out, "packets_received", all_traffic.received);
	metric(out, "packets_sent", all_traffic.sent);
	metric(out, "num_alive_connections", open_connections);
	metric(out, "outstanding_requests", outstanding_requests());
	metric(out, "znode_count", census.nodes);
	metric(out, "watch_count", watches_count());
	metric(out, "ephemerals_count", census.ephemerals);
	metric(out, "approximate_data_size", census.bytes);
	metric(out, "uptime", (GetCurrentTimestamp() - MyStartTimestamp) / 1000);
}

static int
port_or_none(int setting)
{
	return setting != 0 ? setting : -1;
}

static void
answer_conf(const Caller *caller, StringInfo out)
{
	appendStringInfo(
		out,
		"clientPort=%d\nsecureClientPort=%d\nclientPortAddress=%s\n"
		"maxClientCnxns=%d\nmaxCnxns=%d\n"
		"minSessionTimeout=%d\nmaxSessionTimeout=%d\nserverId=0\n",
		port_or_none(setting_zookeeper_port), port_or_none(setting_zookeeper_secure_port),
		setting_zookeeper_listen_addresses, setting_zookeeper_max_client_connections,
		acceptor_capacity(), setting_zookeeper_min_timeout_ms, setting_zookeeper_max_timeout_ms);
}

static void
answer_envi(const Caller *caller, StringInfo out)
{
	struct utsname system = {0};

	uname(&system);
	appendStringInfo(out,
					 "Environment:\nzookeeper.version=%s\nhost.name=%s\nos.name=%s\nos.arch=%s\n",
					 VERSION_LINE, system.nodename, system.sysname, system.machine);
}

const Word *
words_find(Bytes input)
{
	static const Word words[] = {
		{"ruok", false, false, answer_ruok}, {"isro", false, false, answer_isro},
		{"srvr", true, false, answer_srvr},	 {"stat", true, true, answer_stat},
		{"mntr", true, false, answer_mntr},	 {"conf", false, true, answer_conf},
		{"cons", false, true, answer_cons},	 {"envi", false, true, answer_envi},
	};

	for (int i = 0; input.length >= FRAME_PREFIX_BYTES && i < lengthof(words); i++)
		if (memcmp(input.start, words[i].name, FRAME_PREFIX_BYTES) == 0)
			return &words[i];
	return NULL;
}

void
words_answer(const Word *word, Connection *connection)
{
	if (word->confidential && connection_is_stranger(connection))
		appendStringInfo(connection_output(connection),
						 "%s is not executed because it needs a client certificate.\n", word->name);
	else
		word->answer(&connection->caller, connection_output(connection));
}
