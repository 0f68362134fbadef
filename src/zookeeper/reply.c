#include "postgres.h"

#include "zookeeper/encode.h"
#include "zookeeper/feed.h"
#include "zookeeper/reply.h"

Reply
reply_begin(Connection *connection)
{
	Reply reply = {connection_output(connection)};
	int32 xid;

	decode_header(connection_request(connection), &xid, &reply.opcode);

	/*
	 * A client that is cut off while it sets its watches again must come back with its old zxid,
	 * since the watches that it had yet to set have not caught up.
	 */
	if (reply.opcode != OP_AUTH && reply.opcode != OP_SASL && reply.opcode != OP_SET_WATCHES &&
		reply.opcode != OP_SET_WATCHES2)
		connection->resuming = false;
	if (!connection->resuming)
		connection->zxid = feed_horizon();

	reply.frame = encode_begin_reply(reply.out, xid, connection->zxid, ZK_OK);
	reply.body = reply.out->len;
	return reply;
}

void
reply_end(Connection *connection, const Reply *reply, Status status)
{
	if (status == ZK_HANG_UP)
	{
		reply->out->len = reply->frame;
		connection_close_after_output(connection, "a request is malformed, or has failed");
		return;
	}
	if (status != ZK_OK)
	{
		if (reply->opcode != OP_SASL)
			reply->out->len = reply->body;
		encode_fill(reply->out, reply->body - (int) sizeof(int32), status);
	}
	encode_end_frame(reply->out, reply->frame);
	connection_finish_request(connection);
	if (reply->opcode == OP_CLOSE_SESSION || status == ZK_SESSION_EXPIRED ||
		status == ZK_AUTH_FAILED || status == ZK_UNIMPLEMENTED)
		connection_close_after_output(connection, NULL);
}

void
reply_to_ping(Connection *connection)
{
	Reply reply;

	connection->pings--;
	if (connection->pings_answered > 0)
	{
		connection->pings_answered--;
		connection_finish_request(connection);
		return;
	}
	reply = reply_begin(connection);
	reply_end(connection, &reply, ZK_OK);
}

void
reply_to_waiting_pings(Connection *connection)
{
	for (; connection->pings_answered < connection->pings; connection->pings_answered++)
	{
		StringInfo out = connection_output(connection);

		encode_end_frame(out, encode_begin_reply(out, XID_PING, connection->zxid, ZK_OK));
	}
}
