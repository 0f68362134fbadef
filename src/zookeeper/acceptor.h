/* The listening sockets. They are polled with no owner. */
#ifndef COORD_ACCEPTOR_H
#define COORD_ACCEPTOR_H

/* Listens on all the addresses and ports, or on none: then it returns what went wrong. */
extern const char *acceptor_open(void);

/* Makes connections of the clients that are waiting. */
extern void acceptor_accept(void);

/* Takes up accepting again, if the system had run out of something. */
extern void acceptor_resume(void);

/* How many connections the limit on open files allows. */
extern int acceptor_capacity(void);

#endif
