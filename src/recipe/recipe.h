/* Locks, elections, barriers and services, made of ordinary nodes. */
#ifndef COORD_RECIPE_H
#define COORD_RECIPE_H

/* Called while the library is preloaded. */
extern void recipe_init(void);

#endif
