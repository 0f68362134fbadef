/* The four-letter words, which monitoring tools send in place of a handshake. */
#ifndef COORD_WORDS_H
#define COORD_WORDS_H

#include "zookeeper/connection.h"

typedef struct Word
{
	const char *name;
	bool		reads; /* the tree, under caller->snapshot */
	void (*answer)(const Caller *caller, StringInfo out);
} Word;

/* The word that input begins with, or NULL. */
extern const Word *words_find(Bytes input);

#endif
