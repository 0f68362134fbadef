#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "worker/process.h"
#include "zookeeper/batch.h"
#include "zookeeper/greeting.h"
#include "zookeeper/reply.h"
#include "zookeeper/writer.h"
#include "zookeeper/writes.h"
#include "zookeeper/zookeeper.h"

/* A run or a batch takes no more once it has reached one of these. */
#define RUN_REQUESTS 128
#define BATCH_REQUESTS 1024
#define BATCH_BYTES (WRITER_QUEUE_BYTES / 2)

typedef enum Stage
{
	STAGE_NONE,
	STAGE_SENDING,
	STAGE_RUNNING,
	STAGE_REPORTED
} Stage;

typedef struct Member
{
	Connection *connection;
	Turn		next_turn;
} Member;

static shm_mq_handle *batches;
static shm_mq_handle *outcomes;

static Stage		  stage;
static StringInfoData message;
static Member		  members[BATCH_REQUESTS];
static int			  member_count;
static int64		  position;
static Bytes		  answers; /* not passed on yet; valid until the next receive */

bool
batch_start_writer(void)
{
	BackgroundWorker		writer = process_describe("pg_coord writer", "coord_writer_main");
	BackgroundWorkerHandle *handle;
	MemoryContext			outer;
	dsm_segment			   *segment;
	shm_mq				   *to_writer;
	shm_mq				   *from_writer;
	bool					started;

	if (batches != NULL)
		return true;
	outer = MemoryContextSwitchTo(TopMemoryContext);
	segment = dsm_create(2 * WRITER_QUEUE_BYTES, 0);
	to_writer = shm_mq_create(dsm_segment_address(segment), WRITER_QUEUE_BYTES);
	from_writer = shm_mq_create((char *) to_writer + WRITER_QUEUE_BYTES, WRITER_QUEUE_BYTES);
	shm_mq_set_sender(to_writer, MyProc);
	shm_mq_set_receiver(from_writer, MyProc);

	writer.bgw_main_arg = UInt32GetDatum(dsm_segment_handle(segment));
	writer.bgw_restart_time = BGW_NEVER_RESTART;
	writer.bgw_notify_pid = MyProcPid;
	started = RegisterDynamicBackgroundWorker(&writer, &handle);
	if (started)
	{
		batches = shm_mq_attach(to_writer, segment, handle);
		outcomes = shm_mq_attach(from_writer, segment, handle);
		initStringInfo(&message);
	}
	else
		dsm_detach(segment);
	MemoryContextSwitchTo(outer);
	return started;
}

/*
 * Patience grows while a request is parked, so that it gets its turn at a row that is always held
 * by someone. It stays below the time parked, so it is not spent on the same holder twice.
 */
static int32
patience_of(const Connection *connection)
{
	Moment parked_ms =
		connection->parked_since ? (clock_now() - connection->parked_since) / 1000 : 0;

	return (int32) Min(Max(parked_ms / 2, WRITER_MIN_PATIENCE_MS), WRITER_MAX_PATIENCE_MS);
}

/* The writes that its frames begin with. Adds their number to *requests. */
static Bytes
leading_writes(const Connection *connection, int *requests)
{
	Bytes rest = connection_frames(connection);
	Bytes writes = {rest.start, 0};
	Bytes body;
	int32 xid;
	int32 opcode;

	for (int count = 0; count < RUN_REQUESTS && writes.length < BATCH_BYTES; count++)
	{
		if (decode_frame(rest, REQUEST_MAX_BYTES, &body) != FRAME_COMPLETE ||
			!decode_header(body, &xid, &opcode) || !writes_include(opcode))
			break;
		writes.length += message_take(&rest, FRAME_PREFIX_BYTES + body.length).length;
		++*requests;
	}
	return writes;
}

/* Returns how many requests it added. */
static int
add_run(Connection *connection)
{
	int		  requests = connection->phase == PHASE_GREETING;
	Bytes	  frames = requests ? (Bytes){"", 0} : leading_writes(connection, &requests);
	Run		  run = {.session = connection->session,
					 .timeout_ms = connection->timeout_ms,
					 .patience_ms = patience_of(connection),
					 .frames_length = frames.length,
					 .address = connection->address};
	ListCell *digest;

	foreach (digest, connection->caller.identities)
		run.digests_length += strlen(lfirst(digest)) + 1;
	appendBinaryStringInfo(&message, (char *) &run, sizeof(run));
	foreach (digest, connection->caller.identities)
		appendBinaryStringInfo(&message, lfirst(digest), (int) strlen(lfirst(digest)) + 1);
	appendBinaryStringInfo(&message, frames.start, (int) frames.length);

	members[member_count++] = (Member){connection, TURN_QUEUED};
	connection_set_turn(connection, TURN_WRITER);
	return requests;
}

/* Returns whether the whole message has gone, or come. */
static bool
is_through(shm_mq_result result)
{
	if (result == SHM_MQ_DETACHED)
		ereport(FATAL, errcode(ERRCODE_ADMIN_SHUTDOWN),
				errmsg("terminating the pg_coord listener because its writer has exited"));
	return result == SHM_MQ_SUCCESS;
}

static void
go_on_sending(void)
{
	if (is_through(shm_mq_send(batches, message.len, message.data, true, true)))
		stage = STAGE_RUNNING;
}

void
batch_submit(void)
{
	int requests = 0;

	if (stage != STAGE_NONE || connection_first(TURN_QUEUED) == NULL)
		return;
	resetStringInfo(&message);
	while (connection_first(TURN_QUEUED) && member_count < BATCH_REQUESTS &&
		   requests < BATCH_REQUESTS && message.len < BATCH_BYTES)
		requests += add_run(connection_first(TURN_QUEUED));
	wire_shared->committing = InvalidTransactionId;
	stage = STAGE_SENDING;
	go_on_sending();
}

bool
batch_exchange(void)
{
	void *start;
	Size  length;

	if (stage == STAGE_SENDING)
		go_on_sending();
	if (stage != STAGE_REPORTED && is_through(shm_mq_receive(outcomes, &length, &start, true)))
	{
		answers = (Bytes){start, length};
		message_read(&answers, &position);
		stage = STAGE_REPORTED;
	}
	return stage == STAGE_REPORTED;
}

bool
batch_includes(int64 session)
{
	for (int i = 0; i < member_count; i++)
		if (members[i].connection->session == session)
			return true;
	return false;
}

bool
batch_is_unreported_in(Snapshot snapshot)
{
	TransactionId xid = wire_shared->committing;

	return (stage == STAGE_SENDING || stage == STAGE_RUNNING) && TransactionIdIsValid(xid) &&
		   !XidInMVCCSnapshot(xid, snapshot);
}

int64
batch_position(void)
{
	return stage == STAGE_REPORTED ? position : 0;
}

static void
pass_on(Member *member, Status status, Bytes body)
{
	Connection *connection = member->connection;
	Grant		grant;
	Reply		reply;

	member->next_turn = status == ZK_WOULD_BLOCK ? TURN_PARKED : TURN_READY;
	if (connection->phase == PHASE_CLOSED || status == ZK_WOULD_BLOCK)
		return;
	if (connection->phase == PHASE_OPEN)
	{
		reply = reply_begin(connection);
		appendBinaryStringInfo(reply.out, body.start, (int) body.length);
		reply_end(connection, &reply, status);
	}
	else if (status == ZK_OK)
	{
		message_read(&body, &grant);
		greeting_welcome(connection, &grant);
	}
	else
		connection_close(connection, "no session could be opened; see coord.max_sessions");
}

void
batch_reply_through(size_t logged)
{
	while (answers.length > 0)
	{
		Bytes  rest = answers;
		Answer answer;
		Bytes  body;

		message_read(&rest, &answer);
		if (answer.logged > logged)
			return;
		body = message_take(&rest, answer.body_length);
		answers = rest;
		pass_on(&members[answer.run], answer.status, body);
	}
}

void
batch_reply_to_all(void)
{
	if (stage != STAGE_REPORTED)
		return;
	batch_reply_through(SIZE_MAX);
	for (int i = 0; i < member_count; i++)
	{
		Connection *connection = members[i].connection;

		if (members[i].next_turn == TURN_PARKED)
			connection_park(connection);
		else
			connection_set_turn(connection, members[i].next_turn);
	}

	/* Those that the writer did not get to are first in the next batch. */
	while (member_count > 0)
		if (members[--member_count].next_turn == TURN_QUEUED)
			connection_favour(members[member_count].connection);
	stage = STAGE_NONE;
}
