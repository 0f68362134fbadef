/* The wire door's settings and shared memory. */
#include "postgres.h"

#include "base/shared.h"
#include "miscadmin.h"
#include "session/session.h"
#include "storage/shmem.h"
#include "utils/guc.h"
#include "worker/process.h"
#include "zookeeper/report.h"
#include "zookeeper/security.h"
#include "zookeeper/standby.h"
#include "zookeeper/zookeeper.h"

WireShared *wire_shared;

int	  setting_zookeeper_port;
int	  setting_zookeeper_secure_port;
char *setting_zookeeper_listen_addresses;
char *setting_zookeeper_database;
int	  setting_zookeeper_min_timeout_ms;
int	  setting_zookeeper_max_timeout_ms;
int	  setting_zookeeper_client_memory_kb;
int	  setting_zookeeper_max_client_connections;

static bool setting_read_only_mode;

static Size
wire_shared_size(void)
{
	return sizeof(WireShared);
}

static void
wire_shared_attach(const char *name)
{
	bool found;

	wire_shared = ShmemInitStruct(name, wire_shared_size(), &found);
	if (!found)
		*wire_shared = (WireShared){0};
}

static void
define_settings(void)
{
	DefineCustomIntVariable("coord.zookeeper_port", "TCP port that serves ZooKeeper's protocol.",
							"0 turns it off.", &setting_zookeeper_port, 0, 0, PG_UINT16_MAX,
							PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("coord.zookeeper_secure_port",
							"TCP port that serves ZooKeeper's protocol over TLS.",
							"0 turns it off.", &setting_zookeeper_secure_port, 0, 0, PG_UINT16_MAX,
							PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomStringVariable("coord.zookeeper_listen_addresses",
							   "Host names or addresses on which ZooKeeper's protocol is served.",
							   "* stands for all.", &setting_zookeeper_listen_addresses,
							   "localhost", PGC_POSTMASTER, GUC_LIST_INPUT, NULL, NULL, NULL);
	DefineCustomStringVariable(
		"coord.zookeeper_database", "Database whose tree ZooKeeper clients see.", NULL,
		&setting_zookeeper_database, "postgres", PGC_POSTMASTER, GUC_IS_NAME, NULL, NULL, NULL);
	DefineCustomBoolVariable("coord.zookeeper_read_only_mode",
							 "Serves read-only ZooKeeper clients on a standby.", NULL,
							 &setting_read_only_mode, true, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("coord.zookeeper_min_session_timeout",
							"Shortest session timeout that a ZooKeeper client is given.", NULL,
							&setting_zookeeper_min_timeout_ms, 4000, SESSION_MIN_TIMEOUT_MS,
							SESSION_MAX_TIMEOUT_MS, PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomIntVariable("coord.zookeeper_max_session_timeout",
							"Longest session timeout that a ZooKeeper client is given.", NULL,
							&setting_zookeeper_max_timeout_ms, 40000, SESSION_MIN_TIMEOUT_MS,
							SESSION_MAX_TIMEOUT_MS, PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomIntVariable("coord.zookeeper_max_client_connections",
							"Most connections to the ZooKeeper port from one address.",
							"0 turns the limit off.", &setting_zookeeper_max_client_connections,
							20000, 0, INT_MAX, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("coord.zookeeper_client_memory",
							"Memory for the buffers and watches of all ZooKeeper clients.",
							"Beyond it, the connection that uses most is closed.",
							&setting_zookeeper_client_memory_kb, 256 * 1024, 4 * 1024,
							MAX_KILOBYTES, PGC_SIGHUP, GUC_UNIT_KB, NULL, NULL, NULL);
}

static void
register_listener(const char *type, bool standby)
{
	BackgroundWorker listener = process_describe(type, "coord_listener_main");

	listener.bgw_main_arg = BoolGetDatum(standby);
	listener.bgw_restart_time = 1;
	if (standby)
		listener.bgw_start_time = BgWorkerStart_ConsistentState; /* never without hot_standby */
	RegisterBackgroundWorker(&listener);
}

void
zookeeper_init(void)
{
	static const SharedArea area = {"pg_coord zookeeper", wire_shared_size, wire_shared_attach};

	define_settings();
	security_init();
	report_init();
	shared_register(&area);
	if (!zookeeper_is_on() || IsBinaryUpgrade)
		return;
	register_listener("pg_coord listener", false);
	if (setting_read_only_mode && standby_is_expected())
		register_listener("pg_coord standby listener", true);
}

char *
zookeeper_ports(void)
{
	if (setting_zookeeper_secure_port == 0)
		return psprintf("port %d", setting_zookeeper_port);
	if (setting_zookeeper_port == 0)
		return psprintf("secure port %d", setting_zookeeper_secure_port);
	return psprintf("port %d and secure port %d", setting_zookeeper_port,
					setting_zookeeper_secure_port);
}
