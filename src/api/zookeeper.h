/* What the views show of ZooKeeper clients. */
#ifndef COORD_API_ZOOKEEPER_H
#define COORD_API_ZOOKEEPER_H

/* Has the planner pass a view's conditions on to the listener. */
extern void zookeeper_views_init(void);

#endif
