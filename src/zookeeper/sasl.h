/* The server's side of SASL DIGEST-MD5, by GNU SASL, against the passwords of users.h. */
#ifndef COORD_SASL_H
#define COORD_SASL_H

#include "zookeeper/decode.h"

typedef struct Gsasl_session SaslExchange;

typedef struct SaslStep
{
	const char *problem; /* if it is set, the rest is not */
	const char *answer;
	const char *user; /* once proven */
} SaslStep;

/* *exchange is NULL before the first step, and again after the last. */
extern SaslStep sasl_advance(SaslExchange **exchange, Bytes token);

/* Gives up an exchange, if there is one. */
extern void sasl_abandon(SaslExchange **exchange);

#endif
