#include "postgres.h"

#include "access/xact.h"
#include "attach.h"
#include "base/xact.h"
#include "base/database.h"
#include "base/wait.h"
#include "log/changelog.h"
#include "miscadmin.h"
#include "session/session.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "worker/process.h"
#include "worker/yield.h"
#include "zookeeper/translate.h"
#include "zookeeper/vigil.h"
#include "zookeeper/writer.h"
#include "zookeeper/writes.h"
#include "zookeeper/zookeeper.h"

/* A batch holds its locks and its replies until it ends, so it takes no new request after these. */
#define BATCH_MAX_REQUESTS 1024
#define BATCH_MAX_MS 25

/* Beyond PGPROC_MAX_CACHED_SUBXIDS every snapshot on the server is slower. Lock waits use some. */
#define BATCH_MAX_SAVEPOINTS (PGPROC_MAX_CACHED_SUBXIDS - 16)

#define PROMPT_CLIENT_US 200

PGDLLEXPORT void coord_writer_main(Datum segment_handle);

static WriterSegment *shared;
static shm_mq_handle *from_listener;
static Bytes		  waiting; /* runs that have been received; valid until the next receive */
static StringInfoData outcome;
static MemoryContext  request_context;

/* Of the batch in hand. */
static uint32 batch_number;
static int	  runs_taken;
static bool	  in_run;
static int	  requests;
static int	  savepoints;
static Moment stop_at;

static bool
batch_is_spent(void)
{
	return requests >= BATCH_MAX_REQUESTS || savepoints >= BATCH_MAX_SAVEPOINTS ||
		   clock_now() > stop_at;
}

static int
begin_answer(void)
{
	enlargeStringInfo(&outcome, sizeof(Answer));
	outcome.len += sizeof(Answer);
	return outcome.len;
}

static void
end_answer(int body, Answer answer)
{
	answer.body_length = answer.status == ZK_OK ? outcome.len - body : 0;
	answer.logged = changelog_pending_length();
	outcome.len = body + (int) answer.body_length;
	memcpy(outcome.data + body - sizeof(Answer), &answer, sizeof(Answer));
}

static void
answer_with(Status status)
{
	end_answer(begin_answer(), (Answer){status});
}

static Status
open_session(const Run *run)
{
	const char *name = psprintf("ZooKeeper client %s", translate_address(&run->address));
	CoordResult result = session_open_as(run->session, run->password, run->timeout_ms, name);

	return result == RESULT_OK ? ZK_OK : ZK_HANG_UP;
}

/* Returns whether the connection's next request may run. */
static bool
answer_request(Caller *caller, int64 session, Bytes frame, bool retried, Status *status)
{
	int		body = begin_answer();
	int64	began = retried ? clock_cpu_us() : 0;
	Request request;

	requests++;
	*status = ZK_HANG_UP;
	if (decode_request(frame, &request))
		*status = translate_result(session_check_alive(caller, session));
	if (*status == ZK_OK)
	{
		savepoints += writes_need_savepoint(&request);
		*status = writes_run(caller, session, &request, retried, &outcome);
	}
	end_answer(body, (Answer){*status, .wasted_us = retried ? clock_cpu_us() - began : 0});
	return *status != ZK_WOULD_BLOCK && *status != ZK_HANG_UP && *status != ZK_SESSION_EXPIRED &&
		   request.opcode != OP_CLOSE_SESSION;
}

static void
answer_run(const Run *run, Bytes identities, Bytes frames)
{
	Caller caller = {.address = &run->address, .patience_ms = run->patience_ms};
	Status status = ZK_OK;
	Bytes  frame;
	bool   retried = run->retried;
	bool   more = true;

	while (identities.length > 0)
	{
		Bytes identity = message_take(&identities, strlen(identities.start) + 1);

		caller.identities = lappend(caller.identities, unconstify(char *, identity.start));
	}
	if (frames.length == 0)
		answer_with(open_session(run));
	while (more && decode_frame(frames, REQUEST_MAX_BYTES, &frame) == FRAME_COMPLETE)
	{
		MemoryContext outer = MemoryContextSwitchTo(request_context);

		message_take(&frames, FRAME_PREFIX_BYTES + frame.length);
		more = answer_request(&caller, run->session, frame, retried, &status) && !batch_is_spent();
		caller.patience_ms = WRITER_MIN_PATIENCE_MS;
		retried = false;
		MemoryContextSwitchTo(outer);
		MemoryContextReset(request_context);
	}
	if (status != ZK_WOULD_BLOCK)
		answer_with(ZK_NOT_RUN);
}

/* Exits once the listener is gone. */
static bool
has_run(void)
{
	void		 *start;
	Size		  length;
	shm_mq_result result;

	if (waiting.length > 0)
		return true;
	result = shm_mq_receive(from_listener, &length, &start, true);
	if (result == SHM_MQ_DETACHED)
		proc_exit(0);
	if (result == SHM_MQ_SUCCESS)
		waiting = (Bytes){start, length};
	return result == SHM_MQ_SUCCESS;
}

static Run
take_run(Bytes *identities, Bytes *frames)
{
	Run run;

	message_read(&waiting, &run);
	*identities = message_take(&waiting, run.identities_length);
	*frames = message_take(&waiting, run.frames_length);
	runs_taken++;
	return run;
}

static void
begin_outcome(void)
{
	resetStringInfo(&outcome);
	appendBinaryStringInfo(&outcome, (char *) &(int64){0}, sizeof(int64));
}

static void
run_and_commit(void)
{
	process_begin("running the writes of ZooKeeper clients");
	if (!attach_in_background() || my_database->recovering)
		proc_exit(0);
	xact_vouch_for_reads();
	store_begin_gathering();
	stop_at = clock_after_ms(BATCH_MAX_MS);
	do
	{
		Bytes identities;
		Bytes frames;
		Run	  run = take_run(&identities, &frames);

		in_run = true;
		answer_run(&run, identities, frames);
		in_run = false;
	} while (!batch_is_spent() && has_run());
	store_end_gathering();
	pg_atomic_write_u64(&shared->committing,
						(uint64) batch_number << 32 | GetTopTransactionIdIfAny());
	process_commit();
}

/* An error costs the connection whose request raised it, or all in the batch if none did. */
static void
blame_for_error(void)
{
	Bytes unused;

	if (runs_taken == 0)
		take_run(&unused, &unused);
	begin_outcome();
	for (int run = 1; run <= runs_taken; run++)
	{
		if (!in_run || run == runs_taken)
			answer_with(ZK_HANG_UP);
		answer_with(ZK_NOT_RUN);
	}
	in_run = false;
}

static void
answer_batch(void)
{
	static int failure;

	int64 earlier_position = changelog_own_position();
	int64 position;

	batch_number++;
	runs_taken = requests = savepoints = 0;
	begin_outcome();
	PG_TRY();
	{
		run_and_commit();
		failure = 0;
	}
	PG_CATCH();
	{
		failure = process_recover(failure);
		MemoryContextReset(request_context);
		blame_for_error();
	}
	PG_END_TRY();

	/* SIGTERM cuts short the wait for a standby, and such a commit must not be acknowledged. */
	CHECK_FOR_INTERRUPTS();

	position = changelog_own_position();
	if (position == earlier_position)
		position = my_database ? changelog_last_drawn() + 1 : PG_INT64_MAX;
	memcpy(outcome.data, &position, sizeof(position));
}

static void
sleep_until_run(void)
{
	for (;;)
	{
		long timeout;

		process_check_signals();
		timeout = process_report_statistics();
		if (has_run())
			return;
		wait_for_latch(timeout < 0 ? PG_INT32_MAX : timeout, WAIT_WRITER_MAIN);
	}
}

static void
await_run(void)
{
	static Vigil vigil;

	vigil_begin(&vigil, PROMPT_CLIENT_US);
	while (runs_taken == 1 && vigil_polls(&vigil) && !has_run())
		SPIN_DELAY();
	sleep_until_run();
	vigil_end(&vigil);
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
	shm_mq_handle *to_listener;

	process_start();
	segment = dsm_attach(DatumGetUInt32(segment_handle));
	if (segment == NULL)
		proc_exit(0);
	shared = dsm_segment_address(segment);
	shm_mq_set_receiver((shm_mq *) shared->runs, MyProc);
	shm_mq_set_sender((shm_mq *) shared->outcomes, MyProc);
	from_listener = shm_mq_attach((shm_mq *) shared->runs, segment, NULL);
	to_listener = shm_mq_attach((shm_mq *) shared->outcomes, segment, NULL);

	wire_shared->writer = MyProcPid;
	on_shmem_exit(sign_off, 0);
	BackgroundWorkerInitializeConnectionByOid(wire_shared->database, InvalidOid, 0);
	process_pin_settings();
	yield_enrol();

	MemoryContextSwitchTo(TopMemoryContext);
	initStringInfo(&outcome);
	request_context = AllocSetContextCreate(TopMemoryContext, "request", ALLOCSET_DEFAULT_SIZES);
	for (;;)
	{
		await_run();
		answer_batch();
		if (shm_mq_send(to_listener, outcome.len, outcome.data, false, true) != SHM_MQ_SUCCESS)
			proc_exit(0);
	}
}
