/*
 * The writer, and the messages that it exchanges with the listener.
 *
 * They take turns: the listener sends a batch, and sends the next only when it has the outcome.
 * Meanwhile more writes gather, so batches grow with the load and with the length of a commit.
 *
 * A batch is a series of Runs, each followed by its digests and then its frames. An outcome is a
 * position in the change log (0 for none) and a series of Answers, each followed by its body.
 * Nothing in either is aligned.
 *
 * Invariants:
 * - An outcome is sent only after its transaction has committed durably, or has rolled back.
 * - Answers are in the order in which the requests ran. Those of one run cover its first requests;
 *	 the rest had no effect and must be sent again.
 */
#ifndef COORD_WRITER_H
#define COORD_WRITER_H

#include "libpq/pqcomm.h"
#include "storage/shm_mq.h"
#include "zookeeper/decode.h"

/* The segment that the listener makes holds the queue of batches and then that of outcomes. */
#define WRITER_QUEUE_BYTES ((Size) 1024 * 1024)

/* Bounds on how long a request queues for a row, while the rest of its batch waits. */
#define WRITER_MIN_PATIENCE_MS 2
#define WRITER_MAX_PATIENCE_MS 100

/* Consecutive writes of one connection. */
typedef struct Run
{
	int64	 session;		 /* 0 to open one; then there are no frames, and the body is a Grant */
	int32	 timeout_ms;	 /* of the session to open */
	int32	 patience_ms;	 /* for the first request; see Caller */
	uint32	 digests_length; /* C strings, one after another */
	uint32	 frames_length;
	SockAddr address;
} Run;

typedef struct Answer
{
	uint32 run; /* its index in the batch */
	Status status;
	uint32 body_length;
	uint64 logged; /* the length of the transaction's records once the request had run */
} Answer;

typedef struct Grant
{
	int64 session;
	char  password[PASSWORD_BYTES];
} Grant;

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
