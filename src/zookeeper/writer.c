#include "postgres.h"

#include "access/xact.h"
#include "attach.h"
#include "base/xact.h"
#include "base/database.h"
#include "base/wait.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "watch/changelog.h"
#include "worker/process.h"
#include "zookeeper/translate.h"
#include "zookeeper/writer.h"
#include "zookeeper/writes.h"
#include "zookeeper/zookeeper.h"

/* A batch holds its locks and its replies until it ends, so it takes no new request after this. */
#define BATCH_MAX_MS 25

/* Beyond PGPROC_MAX_CACHED_SUBXIDS every snapshot on the server gets slower. Lock waits use some.
 */
#define BATCH_MAX_SAVEPOINTS (PGPROC_MAX_CACHED_SUBXIDS - 16)

#define NO_RUN (-1)

PGDLLEXPORT void coord_writer_main(Datum segment_handle);

static StringInfoData outcome;
static MemoryContext  request_context;

/* Of the batch in hand. */
static int	  running = NO_RUN;
static int	  savepoints;
static Moment stop_at;

static bool
batch_is_spent(void)
{
	return savepoints >= BATCH_MAX_SAVEPOINTS || clock_now() > stop_at;
}

static int
begin_answer(void)
{
	appendStringInfoSpaces(&outcome, sizeof(Answer));
	return outcome.len;
}

static void
end_answer(int body, int run, Status status, size_t logged)
{
	Answer answer = {run, status, status == ZK_OK ? outcome.len - body : 0, logged};

	outcome.len = body + (int) answer.body_length;
	memcpy(outcome.data + body - sizeof(Answer), &answer, sizeof(Answer));
}

static Status
open_session(Caller *caller, int32 timeout_ms)
{
	const char *name = psprintf("ZooKeeper client %s", translate_address(caller->address));
	Session		session;
	Grant		grant;
	CoordResult result = session_open(caller, timeout_ms, name, false, &session);

	if (result != RESULT_OK)
		return result == RESULT_WOULD_BLOCK ? ZK_WOULD_BLOCK : ZK_HANG_UP;
	grant.session = session.id;
	memcpy(grant.password, translate_password(&session), PASSWORD_BYTES);
	appendBinaryStringInfo(&outcome, (char *) &grant, sizeof(grant));
	return ZK_OK;
}

/* Returns whether the connection's next request may run. */
static bool
answer_request(Caller *caller, int64 session, Bytes frame)
{
	int		body = begin_answer();
	Request request;
	Status	status = ZK_HANG_UP;

	if (decode_request(frame, &request))
		status = translate_result(session_check_alive(caller, session));
	if (status == ZK_OK)
	{
		savepoints += writes_need_savepoint(&request);
		status = writes_run(caller, session, &request, &outcome);
	}
	end_answer(body, running, status, changelog_pending_length());
	return status != ZK_WOULD_BLOCK && status != ZK_HANG_UP && status != ZK_SESSION_EXPIRED &&
		   request.opcode != OP_CLOSE_SESSION;
}

static void
answer_run(const Run *run, Bytes digests, Bytes frames)
{
	Caller caller = {.address = &run->address, .patience_ms = run->patience_ms};
	Bytes  frame;
	bool   more = true;

	while (digests.length > 0)
	{
		Bytes digest = message_take(&digests, strlen(digests.start) + 1);

		caller.identities = lappend(caller.identities, unconstify(char *, digest.start));
	}
	if (run->session == 0)
	{
		int	   body = begin_answer();
		Status status = open_session(&caller, run->timeout_ms);

		end_answer(body, running, status, changelog_pending_length());
	}
	while (more && decode_frame(frames, REQUEST_MAX_BYTES, &frame) == FRAME_COMPLETE)
	{
		MemoryContext outer = MemoryContextSwitchTo(request_context);

		message_take(&frames, FRAME_PREFIX_BYTES + frame.length);
		more = answer_request(&caller, run->session, frame) && !batch_is_spent();
		caller.patience_ms = WRITER_MIN_PATIENCE_MS;
		MemoryContextSwitchTo(outer);
		MemoryContextReset(request_context);
	}
}

static Run
take_run(Bytes *batch, Bytes *digests, Bytes *frames)
{
	Run run;

	message_read(batch, &run);
	*digests = message_take(batch, run.digests_length);
	*frames = message_take(batch, run.frames_length);
	return run;
}

static void
begin_outcome(void)
{
	resetStringInfo(&outcome);
	appendBinaryStringInfo(&outcome, (char *) &(int64){0}, sizeof(int64));
}

static void
run_and_commit(Bytes batch)
{
	int64 earlier_position = changelog_own_position();
	int64 position;

	process_begin("running the writes of ZooKeeper clients");
	if (!OidIsValid(store_hold_installation()) || !attach_database() || my_database->recovering)
		proc_exit(0);
	xact_vouch_for_reads();
	store_begin_gathering();
	savepoints = 0;
	stop_at = clock_after_ms(BATCH_MAX_MS);
	for (running = 0; batch.length > 0 && (running == 0 || !batch_is_spent()); running++)
	{
		Bytes digests;
		Bytes frames;
		Run	  run = take_run(&batch, &digests, &frames);

		answer_run(&run, digests, frames);
	}
	running = NO_RUN;
	store_end_gathering();
	wire_shared->committing = GetTopTransactionIdIfAny();
	process_commit();

	position = changelog_own_position();
	if (position != earlier_position)
		memcpy(outcome.data, &position, sizeof(position));
}

/* An error costs the connection whose request raised it, or all in the batch if none did. */
static void
blame_for_error(Bytes batch)
{
	begin_outcome();
	for (int run = 0; batch.length > 0; run++)
	{
		Bytes unused;

		take_run(&batch, &unused, &unused);
		if (running == NO_RUN || running == run)
			end_answer(begin_answer(), run, ZK_HANG_UP, 0);
	}
	running = NO_RUN;
}

static void
answer_batch(Bytes batch)
{
	static int failure;

	begin_outcome();
	PG_TRY();
	{
		run_and_commit(batch);
		failure = 0;
	}
	PG_CATCH();
	{
		failure = process_recover(failure);
		MemoryContextReset(request_context);
		blame_for_error(batch);
	}
	PG_END_TRY();

	/* SIGTERM cuts short the wait for a standby, and such a commit must not be acknowledged. */
	CHECK_FOR_INTERRUPTS();
}

/* Exits once the listener is gone. */
static Bytes
await_batch(shm_mq_handle *batches)
{
	for (;;)
	{
		void		 *start;
		Size		  length;
		shm_mq_result result = shm_mq_receive(batches, &length, &start, true);
		long		  timeout;

		if (result == SHM_MQ_DETACHED)
			proc_exit(0);
		process_check_signals();
		timeout = process_report_statistics();
		if (result == SHM_MQ_SUCCESS)
			return (Bytes){start, length};
		wait_for_latch(timeout < 0 ? PG_INT32_MAX : timeout, WAIT_WRITER_MAIN);
	}
}

static void
sign_off(int code, Datum unused)
{
	wire_shared->writer = 0;
}

void
coord_writer_main(Datum segment_handle)
{
	dsm_segment	  *segment;
	char		  *queues;
	shm_mq_handle *batches;
	shm_mq_handle *outcomes;

	process_start();
	segment = dsm_attach(DatumGetUInt32(segment_handle));
	if (segment == NULL)
		proc_exit(0);
	queues = dsm_segment_address(segment);
	shm_mq_set_receiver((shm_mq *) queues, MyProc);
	shm_mq_set_sender((shm_mq *) (queues + WRITER_QUEUE_BYTES), MyProc);
	batches = shm_mq_attach((shm_mq *) queues, segment, NULL);
	outcomes = shm_mq_attach((shm_mq *) (queues + WRITER_QUEUE_BYTES), segment, NULL);

	wire_shared->writer = MyProcPid;
	on_shmem_exit(sign_off, 0);
	BackgroundWorkerInitializeConnectionByOid(wire_shared->database, InvalidOid, 0);
	process_pin_settings();
	process_watch_database_commands();

	MemoryContextSwitchTo(TopMemoryContext);
	initStringInfo(&outcome);
	request_context = AllocSetContextCreate(TopMemoryContext, "request", ALLOCSET_DEFAULT_SIZES);
	for (;;)
	{
		answer_batch(await_batch(batches));
		if (shm_mq_send(outcomes, outcome.len, outcome.data, false, true) != SHM_MQ_SUCCESS)
			proc_exit(0);
	}
}
