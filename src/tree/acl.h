/*
 * Access control lists, the values of type coord_store.acl.
 *
 * A role is held by OID and printed by name, so an entry follows a renamed role, dies with a
 * dropped one and means the same after a dump and restore. A name that a restore does not know is
 * kept as a name, and matches a role that is later made with it.
 */
#ifndef COORD_ACL_H
#define COORD_ACL_H

#include "base/caller.h"
#include "base/result.h"
#include "lib/stringinfo.h"

/* ZooKeeper's bits. */
#define PERMIT_READ 1
#define PERMIT_WRITE 2
#define PERMIT_CREATE 4
#define PERMIT_DELETE 8
#define PERMIT_ADMIN 16
#define PERMIT_ALL 31

#define NODE_ACL_MAX_ENTRIES 1000

/* An identity of this scheme, whose id is empty, passes every ACL. No entry can name it. */
#define SCHEME_NAME_SUPER "super"

typedef struct varlena NodeAcl;

typedef struct NodeAclEntry
{
	const char *scheme; /* world, role, digest, ip, sasl or x509 */
	const char *id;
	int			permissions;
} NodeAclEntry;

/* world:anyone:cdrwa */
extern NodeAcl *acl_open(void);

/* All permissions for the members of one role. Serves as the owner of anything that is dumped. */
extern NodeAcl *acl_of_role(Oid role);

/* From a list of NodeAclEntry, dropping duplicates. Fails with RESULT_BAD_ACL or _PAST_LIMIT. */
extern CoordResult acl_build(List *entries, NodeAcl **acl);

/* The same for a restore, which must accept unknown roles and an empty list. */
extern CoordResult acl_restore(List *entries, NodeAcl **acl);

/* The same entries in the same order. */
extern bool acl_equals(const NodeAcl *a, const NodeAcl *b);

/* A list of NodeAclEntry. Without "secrets", a digest's hash reads "x". */
extern List *acl_entries(const NodeAcl *acl, bool secrets);

/* The same, with the secrets if the caller may change the ACL. */
extern List *acl_entries_for(const NodeAcl *acl, const Caller *caller);

/* The id, if the identity is of that scheme, or else NULL. */
extern const char *acl_id_in_scheme(const char *identity, const char *scheme);

extern bool acl_has_identity(const Caller *caller, const char *scheme, const char *id);

/* Whether the caller has any of the permissions. The owner and super users have all. */
extern bool acl_permits(const NodeAcl *acl, const Caller *caller, int permissions);

/* Between an entry and its text, such as role:app:cdrwa. */
extern CoordResult acl_entry_parse(const char *text, NodeAclEntry *entry);
extern char		  *acl_entry_format(const NodeAclEntry *entry);
extern char		  *acl_permissions_format(int permissions);

#endif
