/* Follows the creation and removal of databases, and the removal of the extension. */
#ifndef COORD_DDL_H
#define COORD_DDL_H

extern void ddl_init(void);

#endif
