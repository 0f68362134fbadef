#include "postgres.h"

#include "zookeeper/sasl.h"

#ifndef COORD_WITHOUT_SASL

#include <gsasl.h>

#include "zookeeper/users.h"

/* ZooKeeper's clients use this in place of a host's name. */
#define REALM "zk-sasl-md5"

/* From RFC 2831. */
#define TOKEN_MAX_BYTES 4096

/* The length of the name=value that text begins with, or 0. */
static size_t
directive_length(const char *text)
{
	size_t		name = strspn(text, "abcdefghijklmnopqrstuvwxyz-");
	const char *value;
	size_t		length;

	if (name == 0 || text[name] != '=')
		return 0;
	value = text + name + 1;
	if (value[0] != '"')
	{
		length = strcspn(value, ",\"\\ \t\r\n");
		return length > 0 ? name + 1 + length : 0;
	}
	length = 1 + strcspn(value + 1, "\"\\");
	return value[length] == '"' ? name + 1 + length + 1 : 0;
}

/*
 * GNU SASL 2.2.0 follows a null pointer if a response has no realm, or a name without a value, and
 * a crash here restarts the whole server. So it sees only responses of the usual shape.
 */
static bool
is_usual_response(const char *text)
{
	static const char realm[] = "realm=\"" REALM "\"";
	bool			  has_realm = false;

	for (size_t length; (length = directive_length(text)) > 0; text += strspn(text, " "))
	{
		has_realm |= strncmp(text, realm, strlen(realm)) == 0;
		text += length;
		if (*text != ',')
			return *text == '\0' && has_realm;
		text++;
	}
	return false;
}

static const User *
claimed_user(SaslExchange *exchange)
{
	const char *name = gsasl_property_fast(exchange, GSASL_AUTHID);

	return name ? users_find(name) : NULL;
}

static int
provide(Gsasl *library, SaslExchange *exchange, Gsasl_property property)
{
	const User *user = claimed_user(exchange);

	if (property == GSASL_REALM)
		return gsasl_property_set(exchange, property, REALM);
	if (property == GSASL_PASSWORD && user != NULL && user->password != NULL)
		return gsasl_property_set(exchange, property, user->password);
	return GSASL_NO_CALLBACK;
}

static SaslExchange *
begin_exchange(void)
{
	static Gsasl *library;
	SaslExchange *exchange = NULL;
	int			  result = library ? GSASL_OK : gsasl_init(&library);

	if (result == GSASL_OK)
	{
		gsasl_callback_set(library, provide);
		result = gsasl_server_start(library, "DIGEST-MD5", &exchange);
	}
	else
		library = NULL;
	if (result != GSASL_OK)
		elog(ERROR, "could not start SASL: %s", gsasl_strerror(result));
	return exchange;
}

/* A name that is not in the file stays out of the log: it may be a misplaced password. */
static const char *
problem_of(SaslExchange *exchange, int result)
{
	const User *user = claimed_user(exchange);
	const char *acting_as = gsasl_property_fast(exchange, GSASL_AUTHZID);

	if (result == GSASL_NEEDS_MORE)
		return NULL;
	if (result == GSASL_NO_PASSWORD)
		return "its SASL user has no password in coord.zookeeper_users_file";
	if (user == NULL)
		return "its SASL message is not one of DIGEST-MD5";
	if (result != GSASL_OK)
		return psprintf("SASL authentication failed for user \"%s\"", user->name);
	if (acting_as != NULL && acting_as[0] != '\0' && strcmp(acting_as, user->name) != 0)
		return psprintf("SASL user \"%s\" asked to act as another", user->name);
	return NULL;
}

SaslStep
sasl_advance(SaslExchange **exchange, Bytes token)
{
	SaslStep	step = {0};
	bool		first = *exchange == NULL;
	const char *text = "";
	char	   *answer = NULL;
	size_t		length = 0;
	int			result = GSASL_MECHANISM_PARSE_ERROR;

	/* A first token could only ask to reuse an earlier challenge, which is never granted. */
	if (first)
		*exchange = begin_exchange();
	else if (token.length > 0 && token.length <= TOKEN_MAX_BYTES)
		text = pnstrdup(token.start, token.length);
	if (first || is_usual_response(text))
		result = gsasl_step(*exchange, text, strlen(text), &answer, &length);
	step.problem = problem_of(*exchange, result);
	if (step.problem == NULL)
	{
		step.answer = pnstrdup(answer, length);
		step.user = result == GSASL_OK ? claimed_user(*exchange)->name : NULL;
	}
	if (result == GSASL_OK || result == GSASL_NEEDS_MORE)
		gsasl_free(answer);
	if (result != GSASL_NEEDS_MORE)
		sasl_abandon(exchange);
	return step;
}

void
sasl_abandon(SaslExchange **exchange)
{
	if (*exchange != NULL)
		gsasl_finish(*exchange);
	*exchange = NULL;
}

#else

SaslStep
sasl_advance(SaslExchange **exchange, Bytes token)
{
	return (SaslStep){"it uses SASL, and pg_coord was built with with_sasl=no"};
}

void
sasl_abandon(SaslExchange **exchange)
{
}

#endif
