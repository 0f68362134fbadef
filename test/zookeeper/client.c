/* Uses ZooKeeper's C client on the server and under the node given, and prints what it sees. */
#define THREADED
#include <err.h>
#include <semaphore.h>
#include <stdio.h>
#include <zookeeper/zookeeper.h>

static sem_t told;

static void
check(int status)
{
	if (status != ZOK)
		errx(1, "%s", zerror(status));
}

static void
on_event(zhandle_t *zk, int type, int state, const char *path, void *context)
{
	if (type == ZOO_CHANGED_EVENT)
		printf("changed %s\n", path);
	if (type == ZOO_CHANGED_EVENT || (type == ZOO_SESSION_EVENT && state == ZOO_CONNECTED_STATE))
		sem_post(&told);
}

int
main(int argc, char **argv)
{
	zhandle_t			*zk;
	char				 text[64];
	int					 length = sizeof(text);
	struct Stat			 stat;
	struct String_vector children;
	zoo_op_t			 operations[2];
	zoo_op_result_t		 results[2];

	sem_init(&told, 0, 0);
	zoo_set_debug_level(ZOO_LOG_LEVEL_ERROR);
	zk = zookeeper_init(argv[1], on_event, 30000, NULL, NULL, 0);
	sem_wait(&told);

	check(zoo_add_auth(zk, "digest", "ann:secret", 10, NULL, NULL));
	check(zoo_create(zk, "/n-", "one", 3, &ZOO_CREATOR_ALL_ACL, ZOO_EPHEMERAL_SEQUENTIAL, text,
					 sizeof(text)));
	printf("created %s\n", text);
	check(zoo_exists(zk, "/n-0000000000", 1, &stat));
	printf("owned %d\n", stat.ephemeralOwner == zoo_client_id(zk)->client_id);

	zoo_set_op_init(&operations[0], "/n-0000000000", "two", 3, 0, &stat);
	zoo_create_op_init(&operations[1], "/lasting", NULL, -1, &ZOO_OPEN_ACL_UNSAFE, 0, text,
					   sizeof(text));
	check(zoo_multi(zk, 2, operations, results));
	sem_wait(&told);
	printf("again: %s\n", zerror(zoo_multi(zk, 2, operations, results)));

	check(zoo_get(zk, "/n-0000000000", 0, text, &length, &stat));
	printf("%.*s at version %d\n", length, text, stat.version);
	check(zoo_get_children(zk, "/", 0, &children));
	printf("%d children\n", children.count);
	deallocate_String_vector(&children);
	check(zookeeper_close(zk));
	return 0;
}
