#pragma once

// The statements of `postgres_store`.

namespace chat::sql {

/// The advisory lock keeps instances that start together from both creating the tables. EXTERNAL
/// storage is not compressed, so a piece of a file can be read without the rest.
inline constexpr const char* create_schema = R"(
  DO $$ BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('chat_messages'));
    IF EXISTS (SELECT FROM pg_tables
               WHERE schemaname = current_schema() AND tablename = 'chat_messages') THEN
      RETURN;
    END IF;
    CREATE TABLE chat_counter AS SELECT 0::bigint AS last_id;
    CREATE TABLE chat_messages (
      id bigint PRIMARY KEY,
      time_ms bigint NOT NULL DEFAULT extract(epoch FROM clock_timestamp()) * 1000,
      room text NOT NULL,
      key text NOT NULL,
      author text NOT NULL,
      text text NOT NULL,
      file_size bigint,
      file bytea NOT NULL,
      UNIQUE (room, key));
    CREATE INDEX ON chat_messages (room, id);
    ALTER TABLE chat_messages ALTER file SET STORAGE EXTERNAL;
  END $$)";

/// A sequence's ids can commit out of order, and a reader would then pass over the lower one. The
/// counter's row stays locked until the commit, so these cannot. DO UPDATE changes nothing, but
/// unlike DO NOTHING it returns the id of a key that is known.
inline constexpr const char* add = R"(
  WITH next AS (UPDATE chat_counter SET last_id = last_id + 1 RETURNING last_id),
  added AS (
    INSERT INTO chat_messages (id, room, key, author, text, file_size, file)
    SELECT last_id, $1, $2, $3, $4, nullif($5::bigint, -1), $6 FROM next
    ON CONFLICT (room, key) DO UPDATE SET key = excluded.key
    RETURNING id)
  SELECT id, pg_notify('chat_messages', '') FROM added)";

inline constexpr const char* listen = "LISTEN chat_messages";

inline constexpr const char* last_id = "SELECT coalesce(max(id), 0) FROM chat_messages";

inline constexpr const char* id_before_newest =
    "SELECT id FROM chat_messages WHERE room = $1 ORDER BY id DESC OFFSET $2 LIMIT 1";

inline constexpr const char* messages_after = R"(
  SELECT id, time_ms, room, author, text, file_size FROM chat_messages
  WHERE id > $1 ORDER BY id LIMIT $2)";

inline constexpr const char* history = R"(
  SELECT id, time_ms, room, author, text, file_size FROM chat_messages
  WHERE room = $1 AND id > $2 AND id <= $3 ORDER BY id LIMIT $4)";

inline constexpr const char* find_file = R"(
  SELECT id, time_ms, room, author, text, file_size FROM chat_messages
  WHERE id = $1 AND file_size IS NOT NULL)";

inline constexpr const char* read_file =
    "SELECT substring(file FROM $2::int + 1 FOR $3::int) FROM chat_messages WHERE id = $1";

inline constexpr const char* active_rooms = R"(
  SELECT room FROM (SELECT room, id FROM chat_messages ORDER BY id DESC LIMIT 5000) AS recent
  GROUP BY room ORDER BY max(id) DESC LIMIT $1)";

}  // namespace chat::sql
