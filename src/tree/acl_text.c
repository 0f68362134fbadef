/* An ACL entry as people write it: scheme:id:permissions. The id may hold colons. */
#include "postgres.h"

#include "tree/acl.h"

static const char letters[] = "cdrwa";
static const int  bits[] = {PERMIT_CREATE, PERMIT_DELETE, PERMIT_READ, PERMIT_WRITE, PERMIT_ADMIN};

CoordResult
acl_entry_parse(const char *text, NodeAclEntry *entry)
{
	const char *first = strchr(text, ':');
	const char *last = strrchr(text, ':');

	if (first == last)
		return fail(RESULT_BAD_ACL, "ACL entry \"%s\" is not of the form scheme:id:permissions",
					text);
	*entry = (NodeAclEntry){pnstrdup(text, first - text), pnstrdup(first + 1, last - first - 1), 0};
	for (const char *at = last + 1; *at != '\0'; at++)
	{
		const char *letter = strchr(letters, *at);

		if (letter == NULL)
			return fail(RESULT_BAD_ACL, "ACL entry \"%s\" has a permission that is not one of %s",
						text, letters);
		entry->permissions |= bits[letter - letters];
	}
	return RESULT_OK;
}

char *
acl_permissions_format(int permissions)
{
	char *text = palloc0(sizeof(letters));
	char *end = text;

	for (int i = 0; i < lengthof(bits); i++)
		if (permissions & bits[i])
			*end++ = letters[i];
	return text;
}

char *
acl_entry_format(const NodeAclEntry *entry)
{
	return psprintf("%s:%s:%s", entry->scheme, entry->id,
					acl_permissions_format(entry->permissions));
}
