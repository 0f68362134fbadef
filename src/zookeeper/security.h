/*
 * What the operator has decided about who gets in: the settings, and the files that they name.
 *
 * Invariants:
 * - No setting holds a secret, since the log shows a setting that changes.
 * - A port beyond loopback serves strangers only while coord.zookeeper_authentication is optional.
 */
#ifndef COORD_SECURITY_H
#define COORD_SECURITY_H

#include "libpq/pqcomm.h"

/* In the postmaster. */
extern void security_init(void);

/* Reads the files, the first time and after each reload of the settings. */
extern void security_follow_settings(void);

/* These return NULL, or why no port may open: at all, or with that address among them. */
extern const char *security_prepare(void);
extern const char *security_expose(const struct sockaddr *address);

extern bool security_requires_login(void);

/* The id of a digest is only the user's name. */
extern bool security_is_super_user(const char *scheme, const char *id);

#endif
