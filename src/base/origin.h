/* What the server was started from. */
#ifndef COORD_ORIGIN_H
#define COORD_ORIGIN_H

extern void origin_init(void);

/*
 * Whether this start restored a base backup or recovered to a point in time. What came after that
 * point is lost even if standbys are synchronous, and the timeline need not have changed.
 */
extern bool origin_is_backup(void);

#endif
