import { createTable } from '../../shared/mysql/migrate.js';

/**
 * What operators did. Rows are only ever added, and `details` is JSON. Unlike a `number`, an `id` is never given
 * out again after a restore.
 */
export const CreateOperatorLog = createTable(
  'create_operator_log_1798848001002',
  'operator_log',
  `number INT UNSIGNED NOT NULL AUTO_INCREMENT,
  id CHAR(36) NOT NULL,
  created_at DATETIME(3) NOT NULL,
  actor VARCHAR(255) NOT NULL,
  action VARCHAR(32) NOT NULL,
  account_id INT UNSIGNED NULL,
  details LONGTEXT NOT NULL,
  PRIMARY KEY (number),
  UNIQUE KEY by_id (id)`,
);

/** The replays that one process served on one UTC day. `saved` is what those calls were charged when they ran. */
export const CreateDailyReplays = createTable(
  'create_daily_replays_1798761600004',
  'daily_replays',
  `day DATE NOT NULL,
  process_id BINARY(16) NOT NULL,
  replays BIGINT NOT NULL,
  saved BIGINT NOT NULL,
  PRIMARY KEY (day, process_id)`,
);

/**
 * The replays of one call that one process served. `batch` numbers the process's latest write to the row. A row
 * expires one retention period after the first replay, by when the call's key has expired.
 */
export const CreateCallReplays = createTable(
  'create_call_replays_1798848002000',
  'call_replays',
  `execution_id VARBINARY(36) NOT NULL,
  process_id BINARY(16) NOT NULL,
  replays BIGINT NOT NULL,
  batch BIGINT NOT NULL,
  last_at DATETIME(3) NOT NULL,
  expires_at DATETIME(3) NOT NULL,
  PRIMARY KEY (execution_id, process_id),
  KEY by_expiry (expires_at)`,
);
