#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "base/origin.h"
#include "base/shared.h"
#include "storage/shmem.h"

static bool *from_backup;

static Size
origin_size(void)
{
	return sizeof(*from_backup);
}

static bool
file_exists(const char *name)
{
	return access(name, F_OK) == 0;
}

/* Shared memory is made before recovery, which removes these files. */
static void
origin_attach(const char *name)
{
	bool found;

	from_backup = ShmemInitStruct(name, origin_size(), &found);
	if (found)
		return;
	if (file_exists(STANDBY_SIGNAL_FILE))
		*from_backup = recoveryTarget != RECOVERY_TARGET_UNSET;
	else
		*from_backup = file_exists(BACKUP_LABEL_FILE) || file_exists(RECOVERY_SIGNAL_FILE);
}

void
origin_init(void)
{
	static const SharedArea area = {"pg_coord origin", origin_size, origin_attach};

	shared_register(&area);
}

bool
origin_is_backup(void)
{
	return *from_backup;
}
