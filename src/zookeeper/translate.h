/* Between the protocol's values and the core's. A client's bytes become text only here. */
#ifndef COORD_TRANSLATE_H
#define COORD_TRANSLATE_H

#include "tree/tree.h"
#include "zookeeper/decode.h"

/* NULL unless it is UTF-8 without a zero byte. */
extern char *translate_text(Bytes bytes);

/* NULL unless it is a valid path or, with "sequential", will be once it has its suffix. */
extern char *translate_path(Bytes bytes, bool sequential);

extern bytea *translate_data(Bytes bytes);

/* Puts the caller's proven ids in place of the scheme "auth". */
extern Status translate_acl(const Caller *caller, Items items, NodeAcl **acl);

extern Status	 translate_result(CoordResult result);
extern EventType translate_event(RecordKind kind);

/* A client's address in figures: alone, and with its port. */
extern char *translate_host(const SockAddr *address);
extern char *translate_address(const SockAddr *address);

#endif
