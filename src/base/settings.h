/* The core's settings. */
#ifndef COORD_SETTINGS_H
#define COORD_SETTINGS_H

extern int	setting_max_sessions;
extern int	setting_max_watches;
extern int	setting_max_data_size; /* bytes */
extern int	setting_expiry_grace_ms;
extern int	setting_change_retention_ms;
extern int	setting_change_log_size_kb;
extern bool setting_lossless_failover;

extern void settings_init(void);

#endif
