#include "postgres.h"

#include "utils/hsearch.h"
#include "zookeeper/hosts.h"
#include "zookeeper/translate.h"
#include "zookeeper/zookeeper.h"

typedef struct Host
{
	char name[INET6_ADDRSTRLEN];
	int	 connections;
} Host;

static HTAB *hosts;

bool
hosts_enter(const SockAddr *address)
{
	bool  found;
	Host *host;

	if (hosts == NULL)
		hosts = hash_create("hosts of connections", 64,
							&(HASHCTL){.keysize = INET6_ADDRSTRLEN, .entrysize = sizeof(Host)},
							HASH_ELEM | HASH_STRINGS);
	host = hash_search(hosts, translate_host(address), HASH_ENTER, &found);
	host->connections = found ? host->connections + 1 : 1;
	return setting_zookeeper_max_client_connections == 0 ||
		   host->connections <= setting_zookeeper_max_client_connections;
}

void
hosts_leave(const SockAddr *address)
{
	Host *host = hash_search(hosts, translate_host(address), HASH_FIND, NULL);

	if (--host->connections == 0)
		hash_search(hosts, host->name, HASH_REMOVE, NULL);
}
