/* conda-forge builds PostgreSQL against an old glibc, which had this header. */
#include <locale.h>
