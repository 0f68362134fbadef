/*
 * The writer, and the messages that it exchanges with the listener.
 *
 * The listener sends writes as they come, at most one Run for each connection. The writer takes
 * runs until none is waiting, and commits them as one batch. Meanwhile more gather in its queue, so
 * batches grow with the load and with the length of a commit.
 *
 * A message to the writer is a series of Runs, each followed by its identities and then its frames.
 * The outcome of a batch is a position and a series of Answers, each followed by its body. Nothing
 * in either is aligned. The position is that of the batch's row in the change log; without one, it
 * is above all rows that the batch can have seen.
 *
 * Invariants:
 * - An outcome is sent only after its transaction has committed durably, or has rolled back.
 * - Runs are answered in the order in which they were sent, each within one outcome.
 * - A run's answers cover its first requests. The rest had no effect and must be sent again.
 */
#ifndef COORD_WRITER_H
#define COORD_WRITER_H

#include "libpq/pqcomm.h"
#include "port/atomics.h"
#include "storage/shm_mq.h"
#include "zookeeper/decode.h"

#define WRITER_QUEUE_BYTES ((Size) 1024 * 1024)

/* The segment that the listener makes. */
typedef struct WriterSegment
{
	char runs[WRITER_QUEUE_BYTES]; /* a shm_mq */
	char outcomes[WRITER_QUEUE_BYTES];

	/* From just before a batch commits: its number, counted from 1, above its transaction id. */
	pg_atomic_uint64 committing;
} WriterSegment;

/* Bounds on how long a request queues for a row, while the rest of its batch waits. */
#define WRITER_MIN_PATIENCE_MS 2
#define WRITER_MAX_PATIENCE_MS 100

/* Consecutive writes of one connection. */
typedef struct Run
{
	int64	 session; /* without frames, the run opens it with... */
	char	 password[PASSWORD_BYTES];
	int32	 timeout_ms;
	int32	 patience_ms;		/* for the first request; see Caller */
	bool	 retried;			/* the first request has been parked */
	uint32	 identities_length; /* C strings, one after another */
	uint32	 frames_length;
	SockAddr address;
} Run;

typedef struct Answer
{
	Status status; /* a run ends with ZK_WOULD_BLOCK or ZK_NOT_RUN, and only so */
	uint32 body_length;
	int64  wasted_us; /* CPU time of a retried request, should it block again */
	uint64 logged;	  /* the length of the transaction's records once the request had run */
} Answer;

/* Takes a part off the front of a message. */
static inline Bytes
message_take(Bytes *message, size_t length)
{
	Bytes part = {message->start, length};

	Assert(length <= message->length);
	*message = (Bytes){message->start + length, message->length - length};
	return part;
}

#define message_read(message, value)                                                               \
	memcpy(value, message_take(message, sizeof(*(value))).start, sizeof(*(value)))

#endif
