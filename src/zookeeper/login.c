#include "postgres.h"

#include "common/base64.h"
#include "common/cryptohash.h"
#include "common/sha1.h"
#include "utils/memutils.h"
#include "zookeeper/encode.h"
#include "zookeeper/login.h"
#include "zookeeper/reply.h"
#include "zookeeper/security.h"
#include "zookeeper/translate.h"
#include "zookeeper/users.h"

/* A connection's identities travel with each of its runs, and are compared with each ACL entry. */
#define MAX_IDENTITIES 100

/* If a hang-up follows a SASL failure closely, the Java client may report only the hang-up. */
#define LINGER_MS 500

static void
add_identity(Connection *connection, const char *scheme, const char *id)
{
	Caller		 *caller = &connection->caller;
	const char	 *identity = psprintf("%s:%s", scheme, id);
	MemoryContext outer;

	if (acl_has_identity(caller, scheme, id))
		return;
	outer = MemoryContextSwitchTo(connection_context);
	caller->identities = lappend(caller->identities, pstrdup(identity));
	connection->kept_bytes += GetMemoryChunkSpace(llast(caller->identities));
	MemoryContextSwitchTo(outer);
}

static void
log_in(Connection *connection, const char *scheme, const char *name)
{
	connection->logged_in = true;
	if (security_is_super_user(scheme, name))
		add_identity(connection, SCHEME_NAME_SUPER, "");
}

static Status
turn_away(Connection *connection, const char *reason)
{
	connection_close_after_output(connection, reason);
	return ZK_AUTH_FAILED;
}

void
login_by_certificate(Connection *connection)
{
	const char *subject = connection->tls ? tls_subject(connection->tls) : NULL;

	if (subject == NULL)
		return;
	add_identity(connection, "x509", subject);
	log_in(connection, "x509", subject);
	connection->certified = true;
}

bool
login_refuses(Connection *connection, int32 opcode)
{
	Reply reply;

	if (!connection_is_stranger(connection) || opcode == OP_AUTH || opcode == OP_SASL)
		return false;
	reply = reply_begin(connection);
	reply_end(connection, &reply, ZK_LOGIN_REQUIRED);
	connection_close_after_output(connection,
								  connection->caller.identities == NIL
									  ? "it has not authenticated"
									  : "none of its digests is in coord.zookeeper_users_file");
	return true;
}

/* base64(SHA1(user:password)) */
static char *
hash_of(Bytes credentials)
{
	uint8			   hash[SHA1_DIGEST_LENGTH];
	char			   encoded[2 * SHA1_DIGEST_LENGTH] = {0};
	pg_cryptohash_ctx *context = pg_cryptohash_create(PG_SHA1);

	if (pg_cryptohash_init(context) < 0 ||
		pg_cryptohash_update(context, (const uint8 *) credentials.start, credentials.length) < 0 ||
		pg_cryptohash_final(context, hash, sizeof(hash)) < 0)
		elog(ERROR, "could not compute a SHA-1 hash: %s", pg_cryptohash_error(context));
	pg_cryptohash_free(context);
	if (pg_b64_encode((void *) hash, sizeof(hash), encoded, sizeof(encoded)) < 0)
		elog(ERROR, "could not encode a digest");
	return pstrdup(encoded);
}

/* Only hashes are compared, so the time that it takes says nothing about the password. */
static bool
is_hash_of(const User *user, const char *hash)
{
	const char *credentials;

	if (user->hash != NULL && strcmp(user->hash, hash) == 0)
		return true;
	if (user->password == NULL)
		return false;
	credentials = psprintf("%s:%s", user->name, user->password);
	return strcmp(hash_of((Bytes){credentials, strlen(credentials)}), hash) == 0;
}

static Status
add_proven(Connection *connection, const char *scheme, const char *id)
{
	if (list_length(connection->caller.identities) >= MAX_IDENTITIES &&
		!acl_has_identity(&connection->caller, scheme, id))
		return turn_away(connection, "it has too many identities");
	add_identity(connection, scheme, id);
	return ZK_OK;
}

static Status
add_digest(Connection *connection, Bytes credentials)
{
	const char *colon = memchr(credentials.start, ':', credentials.length);
	Bytes		sent = {credentials.start, colon ? colon - credentials.start : credentials.length};
	const char *name = sent.length <= USER_MAX_BYTES ? translate_text(sent) : NULL;
	const char *hash;
	const User *user;

	if (name == NULL)
		return turn_away(connection, "the name in its digest is too long, or not UTF-8");
	hash = hash_of(credentials);
	if (add_proven(connection, "digest", psprintf("%s:%s", name, hash)) != ZK_OK)
		return ZK_AUTH_FAILED;
	user = users_find(name);
	if (user != NULL && is_hash_of(user, hash))
		log_in(connection, "digest", name);
	return ZK_OK;
}

static bool
bytes_equal(Bytes bytes, const char *string)
{
	return bytes.length == strlen(string) && memcmp(bytes.start, string, bytes.length) == 0;
}

Status
login_by_auth(Connection *connection, const Request *request)
{
	if (bytes_equal(request->scheme, "digest"))
		return add_digest(connection, request->data);
	if (bytes_equal(request->scheme, "ip"))
		return ZK_OK;
	if (!bytes_equal(request->scheme, "x509"))
		return turn_away(connection, "it sent addauth with an unknown scheme");
	return connection->certified ? ZK_OK : turn_away(connection, "it has shown no certificate");
}

Status
login_by_sasl(Connection *connection, const Request *request, StringInfo out)
{
	SaslStep step = sasl_advance(&connection->sasl, request->data);
	Status	 status = step.problem ? turn_away(connection, step.problem) : ZK_OK;

	if (step.user != NULL && (status = add_proven(connection, "sasl", step.user)) == ZK_OK)
		log_in(connection, "sasl", step.user);

	/* The Java client ignores the status, and knows a failure by a null token. */
	if (status == ZK_OK)
		encode_string(out, step.answer);
	else
	{
		pq_sendint32(out, NULL_LENGTH);
		connection->linger_until = clock_after_ms(LINGER_MS);
	}
	return status;
}

Status
login_identities(const Connection *connection, StringInfo out)
{
	ListCell *cell;

	pq_sendint32(out, 1 + list_length(connection->caller.identities));
	encode_string(out, "ip");
	encode_string(out, translate_host(&connection->address));
	foreach (cell, connection->caller.identities)
	{
		const char *identity = lfirst(cell);
		Bytes		scheme = {identity, strcspn(identity, ":")};
		const char *id = identity + scheme.length + 1;

		encode_bytes(out, scheme);
		encode_bytes(out, (Bytes){id, strcspn(id, bytes_equal(scheme, "digest") ? ":" : "")});
	}
	return ZK_OK;
}
