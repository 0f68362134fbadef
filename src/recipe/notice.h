/* What recipes say on a session's channel. */
#ifndef COORD_RECIPE_NOTICE_H
#define COORD_RECIPE_NOTICE_H

/* Sent if the transaction commits. A token of 0 is sent as null, and a NULL holder is left out. */
extern void notice_send(int64 session, const char *event, const char *path, int64 token,
						const char *holder);

#endif
