#include "postgres.h"

#include "base/tally.h"
#include "commands/async.h"
#include "common/hashfn.h"
#include "compat.h"
#include "miscadmin.h"
#include "session/deadline.h"
#include "tree/acl.h"
#include "utils/hsearch.h"
#include "utils/json.h"
#include "watch/deliver.h"

/* One transaction's events are sent in one of ours, which holds them all in memory. */
#define MAX_BYTES_OF_ROUND (INT64CONST(256) * 1024 * 1024)

/* About what a notification takes in the queue, besides a path. */
#define EVENT_BYTES 200

/* A change that a watch is to hear of, or without a watch a notice. */
typedef struct Event
{
	Armed *watch;
	Record record;
} Event;

typedef struct Delivery
{
	int64		   position;
	bool		   catching_up;
	ConditionInput input;
	List		  *events;	/* in the order of the records */
	List		  *overrun; /* Armed, that did not fit in events */
	List		  *removed; /* Armed, to disarm once their events are sent */
	HTAB		  *sent;	/* Repeats, if there is more than one event */
} Delivery;

typedef struct Repeats
{
	uint64 payload_hash;
	int	   count;
} Repeats;

static int64 bytes_of_round;

/* A commit that overflowed the NOTIFY queue would fail, and fail again each time it was retried. */
static int64
room_of_round(void)
{
	return Min(compat_notify_queue_bytes() / 4, MAX_BYTES_OF_ROUND);
}

void
deliver_begin_round(void)
{
	bytes_of_round = 0;
	condition_begin_round();
}

bool
deliver_round_is_full(void)
{
	return bytes_of_round >= room_of_round() / 8;
}

static void
notify(const SessionChannel *channel, const char *payload)
{
	char *name = session_channel_name(channel);

	Async_Notify(name, payload);
	tally_add(TALLY_NOTIFICATIONS, 1);
	pfree(name);
}

static void
add_event(Delivery *delivery, Armed *watch, const Record *record)
{
	Event *event = palloc(sizeof(Event));

	*event = (Event){watch, *record};
	delivery->events = lappend(delivery->events, event);
	bytes_of_round += EVENT_BYTES + (int64) strlen(record->text);
}

static bool
is_listening(const Delivery *delivery, const Armed *watch)
{
	return !watch->spent && !watch->overrun && delivery->position > watch->start &&
		   (watch->catching_up || !delivery->catching_up);
}

static void
overrun(Delivery *delivery, Armed *watch)
{
	watch->overrun = true;
	delivery->overrun = lappend(delivery->overrun, watch);
}

static void
match_watch(WatchLink *link, const Record *change, void *argument)
{
	Delivery *delivery = argument;
	Armed	 *watch = (Armed *) ((char *) link - offsetof(Armed, link));

	if (!is_listening(delivery, watch) || !(watch->events & EVENT_BIT(change->kind)) ||
		!acl_permits(change->acl, &(Caller){.role = watch->role}, PERMIT_READ) ||
		!condition_holds(&watch->condition, &delivery->input))
		return;

	if (bytes_of_round >= room_of_round())
	{
		overrun(delivery, watch);
		return;
	}
	watch->last_event = list_length(delivery->events);
	add_event(delivery, watch, change);
	if (watch->once)
		armed_spend(watch);
}

static void
overrun_those_who_miss(Delivery *delivery, const Record *unlogged)
{
	ListCell *cell;

	foreach (cell, armed_all())
	{
		Armed *watch = lfirst(cell);

		if (is_listening(delivery, watch) &&
			watch_misses(watch_link_path(&watch->link), watch->link.recursive, unlogged))
			overrun(delivery, watch);
	}
}

static void
collect(Delivery *delivery, const Record *record)
{
	Armed *removed;

	if (record_is_change(record))
	{
		delivery->input = (ConditionInput){record};
		watch_index_match(armed_index, record, match_watch, delivery);
	}
	else if (record->kind == RECORD_UNLOGGED)
		overrun_those_who_miss(delivery, record);
	else if (delivery->catching_up)
		return;
	else if (record->kind == RECORD_NOTICE || record->kind == RECORD_SESSION_ENDED)
		add_event(delivery, NULL, record);
	else if (record->kind == RECORD_WATCH_REMOVED && (removed = armed_find(record->number)) != NULL)
	{
		removed->spent = true;
		delivery->removed = lappend(delivery->removed, removed);
	}
}

/* NOTIFY drops a payload that the transaction has sent before, so a repeat is numbered. */
static void
number_repeat(Delivery *delivery, StringInfo payload)
{
	uint64	 hash = hash_bytes_extended((const unsigned char *) payload->data, payload->len, 0);
	bool	 found;
	Repeats *repeats;

	if (delivery->sent == NULL)
	{
		HASHCTL control = {
			.keysize = sizeof(uint64), .entrysize = sizeof(Repeats), .hcxt = CurrentMemoryContext};

		delivery->sent =
			hash_create("pg_coord payloads", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	repeats = hash_search(delivery->sent, &hash, HASH_ENTER, &found);
	repeats->count = found ? repeats->count + 1 : 0;
	if (found)
		appendStringInfo(payload, ", \"repeat\": %d", repeats->count);
}

static void
send_change(Delivery *delivery, const Event *event, bool last, StringInfo payload)
{
	resetStringInfo(payload);
	appendStringInfo(payload, "{\"watch\": %lld, \"position\": %lld, \"event\": \"%s\", \"path\": ",
					 (long long) event->watch->id, (long long) delivery->position,
					 changelog_event_name(event->record.kind));
	escape_json(payload, event->record.text);
	appendStringInfo(payload, ", \"version\": %d, \"last\": %s", event->record.version,
					 last ? "true" : "false");
	if (!last)
		number_repeat(delivery, payload);
	appendStringInfoChar(payload, '}');
	notify(&event->watch->channel, payload->data);
}

/* Returns false if nobody can be listening. */
static bool
send_notice(const Record *record)
{
	Deadline session;

	if (record->kind == RECORD_SESSION_ENDED && record->data != NULL)
		notify((const SessionChannel *) record->data,
			   psprintf("{\"event\": \"expired\", \"session\": %lld}", (long long) record->number));
	else if (record->kind == RECORD_NOTICE && deadline_read(record->number, &session) &&
			 session.listened)
		notify(&session.channel, record->text);
	else
		return false;
	return true;
}

static int64
send_events(Delivery *delivery)
{
	StringInfoData payload;
	int64		   sent = 0;
	ListCell	  *cell;

	initStringInfo(&payload);
	foreach (cell, delivery->events)
	{
		const Event *event = lfirst(cell);
		const Armed *watch = event->watch;

		CHECK_FOR_INTERRUPTS();
		if (watch != NULL)
			send_change(delivery, event,
						watch->last_event == foreach_current_index(cell) && !watch->overrun,
						&payload);
		sent += watch != NULL || send_notice(&event->record);
	}
	return sent;
}

int64
deliver_row(int64 position, Records records, bool catching_up)
{
	Delivery  delivery = {.position = position, .catching_up = catching_up};
	int64	  sent;
	Record	  record;
	ListCell *cell;

	while (changelog_next_record(&records, &record))
		collect(&delivery, &record);
	sent = delivery.events ? send_events(&delivery) : 0;

	foreach (cell, delivery.overrun)
	{
		deliver_overrun(lfirst(cell));
		((Armed *) lfirst(cell))->overrun = false;
	}
	foreach (cell, delivery.removed)
		armed_remove(((const Armed *) lfirst(cell))->id);
	return sent;
}

void
deliver_overrun(const Armed *watch)
{
	StringInfoData payload;

	initStringInfo(&payload);
	appendStringInfo(&payload,
					 "{\"watch\": %lld, \"event\": \"overrun\", \"path\": ", (long long) watch->id);
	escape_json(&payload, watch_link_path(&watch->link));
	appendStringInfoChar(&payload, '}');
	notify(&watch->channel, payload.data);
	tally_add(TALLY_OVERRUNS, 1);
	pfree(payload.data);
}
