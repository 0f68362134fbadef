/* The worker's copy of the watches, as they stood at the position up to which it has dispatched. */
#ifndef COORD_ARMED_H
#define COORD_ARMED_H

#include "session/session.h"
#include "watch/condition.h"
#include "watch/index.h"

typedef struct Armed
{
	int64		   id; /* the key */
	WatchLink	   link;
	int64		   start;
	int			   events;
	bool		   once;
	Condition	   condition;
	Oid			   role; /* whose permissions apply: the session's owner */
	SessionChannel channel;

	dlist_node in_undeleted; /* from armed_spend until its row is deleted */
	bool	   undeleted;
	bool	   spent;		/* removed, or fired once */
	bool	   catching_up; /* just armed, and being shown the rows since its start */

	/* While one row is matched. */
	int	 last_event; /* index among the row's events */
	bool overrun;
} Armed;

/* NULL until armed_load, and after armed_forget. */
extern WatchIndex *armed_index;

/* Arms the stored watches, except those that the log adds after the position. */
extern void armed_load(int64 position, Snapshot snapshot);
extern void armed_forget(void);

/* Arms a stored watch. Returns NULL if it or its session is gone. */
extern Armed *armed_add(int64 id, Snapshot snapshot);
extern Armed *armed_find(int64 id);
extern void	  armed_remove(int64 id);

/* A watch has fired its once. */
extern void armed_spend(Armed *armed);

/*
 * Deletes the rows of such watches. Doing so in the transaction that notifies gives a watcher who
 * asks again a new watch. Returns false if an open transaction holds one.
 */
extern bool armed_delete_spent(void);

extern List *armed_all(void);
extern bool	 armed_any(void);

#endif
