/*
 * The wire door: ZooKeeper's client protocol, served on the same tree, sessions and change log.
 *
 * Two processes serve it. The listener owns the sockets and answers whatever only reads, so a read
 * crosses no process boundary. It never commits a write and never waits for a row, so pings and
 * reads are answered while a disk or a standby is slow. The writer takes the writes of all sockets
 * as one batch, runs them in one transaction and reports back once that is durable.
 *
 *	 listener.c		the loop				writer.c	the loop, and the transaction of a batch
 *	 acceptor.c		new connections			writes.c	one request
 *	 connection.c	with transfer.c and budget.c
 *	 serve.c		a connection's turn		batch.c		the listener's side of a batch
 *	 greeting.c		sessions				feed.c		snapshots, following the change log
 *	 reads.c		one request				watches.c	armed watches; catchup.c after a reconnect
 *	 login.c		identities				security.c	who gets in, and where
 *	 tls.c			with subject.c			sasl.c		with users.c and jaas.c
 *	 role.h			primary.c or standby.c	memo.c		costly parts of replies
 *	 report.c		watches, for SQL		words.c		four-letter words
 *
 * Invariants:
 * - A connection's requests take effect and are answered in order. Only a ping may overtake.
 * - A reply that shows a change follows that change's events on its socket (feed.h).
 * - Whatever a client sends, or fails to read, costs at most its own connection.
 * - If either process ends, so does the other. Clients see a lost connection, and resume their
 *	 sessions with the next listener, which serves only once the old writer is gone.
 */
#ifndef COORD_ZOOKEEPER_H
#define COORD_ZOOKEEPER_H

#include "storage/latch.h"

/* The release whose protocol we speak. Clients parse it. */
#define ZOOKEEPER_VERSION "3.9.0-pg_coord"

/* Outlives the two processes. */
typedef struct WireShared
{
	/* Single words, written by one process at a time and read without a lock. */
	bool   connecting;		 /* still set at a listener's start if the last one could not connect */
	Latch *listener;		 /* NULL unless it is serving */
	Latch *standby_listener; /* NULL unless there is one */
	Oid	   database;		 /* that it serves */
	pid_t  writer;			 /* 0 while there is none */
} WireShared;

extern WireShared *wire_shared;

extern int	 setting_zookeeper_port;
extern int	 setting_zookeeper_secure_port;
extern char *setting_zookeeper_listen_addresses;
extern char *setting_zookeeper_database;
extern int	 setting_zookeeper_min_timeout_ms;
extern int	 setting_zookeeper_max_timeout_ms;
extern int	 setting_zookeeper_client_memory_kb;
extern int	 setting_zookeeper_max_client_connections;

#define client_memory_bytes() ((size_t) setting_zookeeper_client_memory_kb * 1024)

#define zookeeper_is_on() (setting_zookeeper_port != 0 || setting_zookeeper_secure_port != 0)

extern void zookeeper_init(void);

/* For messages, such as "port 2181 and secure port 2281". */
extern char *zookeeper_ports(void);

#endif
