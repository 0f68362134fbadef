/*
 * TLS on a client's socket. The context is PostgreSQL's own, so every ssl_* setting applies.
 *
 * Invariants:
 * - Nothing here waits. A handshake advances as its bytes come, and a round spends only a few
 *	 milliseconds on all handshakes together.
 * - No whole record stays behind in the library after a read, so polling the socket tells whether
 *	 there is more.
 * - A certificate that a client shows is verified, or the handshake fails.
 */
#ifndef COORD_TLS_H
#define COORD_TLS_H

typedef struct ssl_st Tls;

/* In the postmaster, before it reads the certificate. */
extern void tls_init(void);

/* Reads the files. If that fails, PostgreSQL logs why and the old context stays. */
extern void tls_load(void);

/* Whether there is a context, be it the postmaster's. */
extern bool tls_is_loaded(void);

/* NULL if there is no memory for it. */
extern Tls *tls_create(pgsocket socket);

/* Says goodbye, if the socket takes it at once. */
extern void tls_end(Tls *tls);
extern void tls_free(Tls *tls);

/* Like recv and send. After EPROTO, tls_problem says what was wrong. size is 16 kB or more. */
extern ssize_t	   tls_receive(Tls *tls, char *buffer, int size);
extern ssize_t	   tls_send(Tls *tls, const char *bytes, int length);
extern const char *tls_problem(void);

/* Whether the client has said goodbye, which a read may have found behind its data. */
extern bool tls_input_has_ended(const Tls *tls);

/* Whether the handshake waits for room in the socket. tls_resume goes on, and fails as they do. */
extern bool	   tls_is_stalled(const Tls *tls);
extern ssize_t tls_resume(Tls *tls);

extern void tls_begin_round(void);

/* An estimate of the memory that the library holds for it. */
extern size_t tls_bytes(const Tls *tls);

/* That of the client's certificate, as subject.h writes it. NULL if it has shown none. */
extern char *tls_subject(const Tls *tls);

#endif
