-- The rows without the doubles: a client's records of the requests that their servers have recorded here too.
CREATE OR REPLACE VIEW spans_once AS
SELECT * FROM spans
WHERE CASE WHEN type = 'request' AND contains(attributes, '"mcp_trace.client_tap"') THEN span_id ELSE '' END NOT IN (
    SELECT parent_span_id FROM spans
    WHERE type = 'request' AND direction = 'inbound' AND parent_span_id IS NOT NULL
      AND NOT coalesce(contains(attributes, '"mcp_trace.client_tap"'), false));

CREATE OR REPLACE VIEW tool_calls AS
SELECT session_id, recording_id, user_id, service_name, seq AS step, start_time, end_time, duration_ms, tool, status,
       error_type, error_message, request->'$.params.arguments' AS arguments, response->'$.result' AS result,
       response->>'$.result.content[0].text' AS result_text, request_bytes, response_bytes, flags, trace_id, span_id, date
FROM spans_once WHERE type = 'request' AND direction = 'inbound' AND method = 'tools/call';

CREATE OR REPLACE VIEW interactions AS
SELECT session_id, seq AS step, start_time AS time, direction, type AS message_type, request_id, method,
       coalesce(request, response) AS content, coalesce(request_bytes, response_bytes) AS size, trace_id, date
FROM spans WHERE type IN ('notification', 'response', 'invalid')
UNION ALL
SELECT session_id, seq, start_time, direction, type, request_id, method, request, request_bytes, trace_id, date
FROM spans_once WHERE type = 'request'
UNION ALL
SELECT session_id, end_seq, end_time, CASE direction WHEN 'inbound' THEN 'outbound' ELSE 'inbound' END, 'response',
       request_id, method, response, response_bytes, trace_id, date
FROM spans_once WHERE type = 'request' AND end_seq IS NOT NULL;

-- Each tool that a session was offered, as it was last defined there.
CREATE OR REPLACE VIEW tools AS
WITH listed AS (
    SELECT session_id, service_name, start_time, trace_id, date,
           coalesce(end_seq, seq) AS step, unnest(response->'$.result.tools[*]') AS definition
    FROM spans
    WHERE (type = 'request' AND direction = 'inbound' OR type = 'span' AND name = 'inherited') AND method = 'tools/list'
)
SELECT session_id, service_name, step, start_time AS time, definition->>'$.name' AS tool,
       definition->>'$.description' AS description, definition->'$.inputSchema' AS input_schema,
       definition->'$.annotations' AS annotations, definition, trace_id, date
FROM listed
QUALIFY row_number() OVER (PARTITION BY session_id, tool ORDER BY start_time DESC) = 1;

CREATE OR REPLACE VIEW state_changes AS
SELECT session_id, seq AS step, start_time AS time, name[7:] AS name,
       (attributes->>'$."mcp_trace.state.version"')::BIGINT AS version, data->'$.value' AS value,
       data->'$.patch' AS patch, flags, trace_id, parent_span_id, date, writer_id
FROM spans WHERE type = 'state';

CREATE OR REPLACE VIEW events AS
SELECT session_id, seq AS step, start_time AS time, name AS kind, NULL::VARCHAR AS tool, data, trace_id, date
FROM spans WHERE type IN ('event', 'marker')
UNION ALL
SELECT session_id, step, start_time, 'tool_call.start', tool, arguments, trace_id, date FROM tool_calls
UNION ALL
SELECT session_id, end_seq, end_time, 'tool_call.complete', tool,
       json_object('status', status, 'duration_ms', duration_ms), trace_id, date
FROM spans_once WHERE type = 'request' AND method = 'tools/call' AND end_time IS NOT NULL
UNION ALL
SELECT session_id, coalesce(end_seq, seq), end_time, 'request.error', tool,
       json_object('method', method, 'type', error_type, 'message', error_message), trace_id, date
FROM spans_once WHERE type IN ('request', 'response', 'invalid') AND status = 'error';

CREATE OR REPLACE VIEW sessions AS
WITH marked AS (
    SELECT *,
           type = 'request' AND direction = 'inbound' AND status = 'unfinished' AND method NOT IN ('subscriptions/listen', 'server/discover')
               AND NOT list_contains(flags, 'request.repaired') AS unanswered,
           coalesce(type = 'request' AND (method = 'server/discover' AND NOT regexp_full_match(error_type, '40[13]|5\d\d')
               OR error_type = '-32601' AND (method LIKE '%/list'
               OR method IN ('initialize', 'ping', 'logging/setLevel', 'subscriptions/listen'))), false) AS probe,
           coalesce(contains(attributes, '"mcp_trace.repeats_failure"'), false) AS repeated,
           type IN ('request', 'notification', 'response', 'invalid')
               AND (status = 'error' AND NOT probe AND NOT repeated OR unanswered) AS failed,
           CASE WHEN type = 'event' THEN name END AS event
    FROM spans_once
), metadata AS (
    SELECT session_id, json_group_object(key, value) AS metadata
    FROM (SELECT session_id, entry.key, arg_max(entry.value, start_time) AS value
          FROM (SELECT * FROM marked WHERE event = 'session.info'), json_each(data, '$.metadata') AS entry GROUP BY ALL)
    GROUP BY ALL
), figures AS (
    SELECT session_id,
           arg_max(service_name, start_time) AS service_name,
           min(start_time) AS start_time,
           max(coalesce(end_time, start_time)) AS last_activity,
           CASE WHEN bool_or(unanswered) AND bool_or(CASE WHEN event = 'session.end' THEN (data->>'$.died') = 'true' END) THEN 'killed'
                WHEN count(*) FILTER (event = 'session.start') > count(*) FILTER (event = 'session.end') THEN 'active'
                ELSE 'ended' END AS status,
           arg_min(user_id, start_time) AS user_id,
           count(*) FILTER (type = 'request') AS requests,
           count(*) FILTER (type = 'request' AND direction = 'inbound' AND method = 'tools/call') AS calls,
           count(*) FILTER (failed) AS errors,
           sum(CASE WHEN type = 'span' THEN 0 ELSE coalesce(request_bytes, 0) + coalesce(response_bytes, 0) END)::BIGINT AS bytes,
           coalesce(to_json(histogram(coalesce(error_type, status)) FILTER (failed)), '{}') AS error_summary,
           count(*) FILTER (event = 'gap') AS gaps,
           count(*) FILTER (failed AND direction = 'inbound' AND method = 'tools/call') AS call_errors,
           count(*) FILTER (CASE WHEN event = 'session.end' THEN (data->>'$.crashed') = 'true' END) > 0 AS crashed,
           arg_min(CASE WHEN contains(attributes, '"mcp_trace.server"') THEN attributes->>'$."mcp_trace.server"' END, start_time) AS server,
           arg_min(CASE WHEN contains(attributes, '"mcp_trace.client"') THEN attributes->>'$."mcp_trace.client"' END, start_time) AS client
    FROM marked GROUP BY session_id
)
SELECT figures.* EXCLUDE (gaps, call_errors, crashed, server, client), coalesce(metadata, '{}') AS metadata, gaps, call_errors, crashed,
       -- Each side is stored as its name, a space and its version.
       regexp_replace(server, ' [^ ]*$', '') AS server_name, nullif(regexp_extract(server, ' ([^ ]*)$', 1), '') AS server_version,
       regexp_replace(client, ' [^ ]*$', '') AS client_name, nullif(regexp_extract(client, ' ([^ ]*)$', 1), '') AS client_version
FROM figures LEFT JOIN metadata USING (session_id);

-- For each session, its conversation: those that claim the same id or share a trace are one.
CREATE OR REPLACE VIEW conversation_sessions AS
WITH RECURSIVE claimed AS (
    SELECT session_id, start_time,
           attributes->>'$."mcp_trace.conversation.id"' AS id,
           attributes->>'$."mcp_trace.conversation.name"' AS name,
           attributes->>'$."mcp_trace.conversation.rule"' AS rule,
           list_position(['variable', 'baggage', 'traceparent', 'client', 'process'], rule) AS rank
    FROM spans WHERE type <> 'span' AND contains(attributes, '"mcp_trace.conversation.id"')
), claims AS (
    SELECT * EXCLUDE (start_time) FROM claimed
    QUALIFY row_number() OVER (PARTITION BY session_id ORDER BY rank, start_time) = 1
), members AS (
    SELECT * FROM (SELECT session_id, min(start_time) AS start_time FROM spans GROUP BY ALL)
    LEFT JOIN claims USING (session_id)
), arrived AS (
    SELECT DISTINCT trace_id FROM spans
    WHERE parent_span_id IS NOT NULL AND (direction = 'inbound' OR (type = 'event' AND name = 'session.start'))
), bonds AS (
    SELECT session_id, 'claim ' || id AS bond FROM claims
    UNION
    SELECT session_id, 'trace ' || trace_id FROM spans SEMI JOIN arrived USING (trace_id)
), ties AS (
    SELECT DISTINCT session_id AS one, min(session_id) OVER (PARTITION BY bond) AS other FROM bonds
), edges AS (
    SELECT one, other FROM ties WHERE one <> other UNION SELECT other, one FROM ties WHERE one <> other
), reached(leader, session_id) AS (
    -- A group is led by its lowest id, which has no lower neighbour.
    SELECT session_id, session_id FROM members WHERE session_id NOT IN (SELECT one FROM edges WHERE other < one)
    UNION
    SELECT leader, other FROM reached JOIN edges ON one = session_id WHERE other > leader
), led AS (
    SELECT * FROM members JOIN (SELECT session_id, min(leader) AS leader FROM reached GROUP BY ALL) USING (session_id)
)
SELECT session_id,
       first(coalesce(id, 'of-' || session_id)) OVER best AS conversation_id,
       first(name) OVER best AS name,
       coalesce(first(rule) OVER best, CASE WHEN count(*) OVER (PARTITION BY leader) > 1 THEN 'trace' ELSE 'session' END) AS rule
FROM led WINDOW best AS (PARTITION BY leader ORDER BY rank NULLS LAST, start_time, session_id);

CREATE OR REPLACE VIEW conversations AS
SELECT conversation_id, any_value(name) AS name, any_value(rule) AS rule,
       min(start_time) AS start_time, max(last_activity) AS last_activity,
       CASE WHEN bool_or(status = 'killed') THEN 'killed' WHEN bool_or(status = 'active') THEN 'active' ELSE 'ended' END AS status,
       list(session_id ORDER BY start_time) AS session_ids, list_sort(list(DISTINCT service_name)) AS services,
       count(*) AS sessions, sum(calls)::BIGINT AS calls, sum(errors)::BIGINT AS errors, sum(gaps)::BIGINT AS gaps
FROM conversation_sessions JOIN sessions USING (session_id) GROUP BY conversation_id;
