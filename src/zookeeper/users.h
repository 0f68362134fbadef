/*
 * The users of coord.zookeeper_users_file. Only the listener reads the file, so no backend ever
 * holds a password.
 *
 * Invariant: a file is taken whole or not at all.
 */
#ifndef COORD_USERS_H
#define COORD_USERS_H

#define USER_MAX_BYTES 256

typedef struct User
{
	char		name[USER_MAX_BYTES + 1];
	const char *password; /* or NULL */
	const char *hash;	  /* as in an id of the digest scheme, or NULL */
} User;

/* If that fails, it logs why and the old users stay. An empty path stands for no users. */
extern void users_load(const char *path);

/* Whether a load has ever succeeded. */
extern bool users_are_loaded(void);

/* Valid until the next load. NULL if there is none. */
extern const User *users_find(const char *name);

#endif
