/* The four-letter words, which monitoring tools send in place of a handshake. */
#ifndef COORD_WORDS_H
#define COORD_WORDS_H

#include "zookeeper/connection.h"

typedef struct Word
{
	const char *name;
	bool		reads;		  /* the tree, under caller->snapshot */
	bool		confidential; /* it tells of clients or of the machine, and not just totals */
	void (*answer)(const Caller *caller, StringInfo out);
} Word;

/* The word that input begins with, or NULL. */
extern const Word *words_find(Bytes input);

extern void words_answer(const Word *word, Connection *connection);

#endif
