// What the viewer's Rust files send. The scripts are joined into one module, so they share these types and
// each other's names.

type Json = null | boolean | number | string | Json[] | { [key: string]: Json };
type Child = Node | string | null | false | undefined | Child[];
type QueryValue = string | number | boolean | null | undefined;
type Query = Record<string, QueryValue | QueryValue[]>;

interface JSON {
  rawJSON(text: string): Json;
  isRawJSON?(value: unknown): boolean;
}

interface Address {
  parts: string[];
  query: URLSearchParams;
}

interface Key {
  key: string;
  does: string;
  run: () => unknown;
}

/** What a view offers while it is on screen. */
interface View {
  element: HTMLElement;
  title: string;
  isError?: boolean;
  keys?: Key[];
  /** The list that has the keys while nothing else has the focus. */
  list?: LongList;
  /** Called once it is in the document. */
  shown?(): void;
  /** Called every two seconds. */
  refresh?(): Promise<void>;
}

/** Where a timeline comes from: the server, or an exported file. */
interface Source {
  open(query: Query): Promise<Timeline>;
  /** `null` if it is as it was. */
  changed(timeline: Timeline): Promise<Timeline | null>;
  search(timeline: Timeline, text: string): Promise<{ session?: number; place: Place }[]>;
  detail(timeline: Timeline, position: number, whole: boolean): Promise<Detail>;
  history(timeline: Timeline, session: number, path: string): Promise<HistoryEntry[]>;
  downloadUrl(session: string, place: Place, part: string): string | null;
}

// timeline/

/** A step's number, or the id of a span that is no step. */
type Place = number | string;

interface Timeline {
  is_conversation: boolean;
  stamp: string;
  trace: string | null;
  heading: { title: string; id: string; status: string; facts: string[]; goals: string[]; replay_of: Json };
  notices: Notice[];
  sessions: { id: string; label: string; has_state: boolean; is_active: boolean }[];
  lanes: string[];
  focus: number | null;
  rows: Row[];
}

interface Notice {
  is_death: boolean;
  text: string;
  stderr: string[];
  row: number | null;
}

interface Row {
  session?: number;
  place: Place;
  response?: number;
  kind: string;
  status: string;
  failed?: boolean;
  title: string;
  tool?: string;
  text?: string;
  outcome?: string;
  duration?: string;
  ms?: number;
  depth?: number;
  lane?: number;
  overlap?: { open_calls: number; track: number | null; passing: number };
}

// detail/

interface Detail {
  step: number | null;
  title: string;
  status: string;
  time: string;
  duration: string | null;
  error: string | null;
  death: string | null;
  trace_id: string;
  replay: string | null;
  call: { step: number; title: string; text: string; outcome: string } | null;
  flags: string[];
  is_pairing_guessed: boolean;
  request: Message | null;
  response: Message | null;
  data: Message | null;
  logs: Log[];
  earlier_logs: number;
  spans: InnerSpan[];
  nearby_logs: Log[];
  earlier_nearby_logs: number;
  state: StateView;
}

interface Message {
  size: string;
  value: Json;
  text: string | null;
  shortened: boolean;
}

interface Log {
  time: string;
  level: Json;
  message: string;
  fields: Record<string, Json>;
}

interface InnerSpan {
  time: string;
  name: string;
  status: string;
  duration: string | null;
  fields: Record<string, Json>;
  logs: Log[];
  spans: InnerSpan[];
}

interface StateView {
  step: number;
  changes: StateChange[];
  more_changes: number;
  is_after_gap: boolean;
  unknown_changes: number;
  missing_steps: number;
  others: number;
  first_other: number | null;
  shortened: boolean;
  values: Record<string, Json>;
  unknown: string[];
  writers: Record<string, string>;
}

interface StateChange {
  text: string;
  path: string[];
  place: string;
  removed: boolean;
  diff?: Piece[];
}

interface HistoryEntry {
  step: number;
  replica: string | null;
  is_known: boolean;
  is_after_gap: boolean;
  text: string;
}

// text_diff.rs

interface Piece {
  kind: "same" | "removed" | "added" | "skipped";
  text: string;
}

// export.rs

interface StateEdit {
  step: number;
  name: string;
  writer: string | null;
  replica: string | null;
  is_after_gap: boolean;
  kind: "value" | "patch" | "unknown" | "turn";
  content?: Json;
}

interface PatchOperation {
  op: "add" | "remove" | "replace";
  path: string;
  value: Json;
}

// listing.rs

interface Listing {
  dir: string;
  total: number;
  without_calls: number;
  sessions: Summary[];
  services: string[];
  is_reference: boolean;
  is_trace: boolean;
  from_elsewhere: string[];
  problems: string[];
}

interface Summary {
  id: string;
  service: string;
  user: string | null;
  metadata: Record<string, Json>;
  calls: number;
  errors: number;
  tools: Record<string, number>;
  recordings: { goal: string | null }[];
  words: { started: string; status: string; duration: string; loss: string | null };
  shared_conversation: string | null;
}

// tools.rs and calls.rs

type Times = { since?: string | null; until?: string | null };
type DurationKey = "mean_ms" | "p50_ms" | "p95_ms" | "max_ms";
type FigureKey = "calls" | "error_rate" | "bytes" | DurationKey;

interface ToolFigures {
  from: string;
  to: string;
  period_ms: number;
  times: Times;
  totals: string;
  more_loops: string | null;
  problems: string[];
  stats: { tools: ToolStats[]; unusual: Finding[] };
}

interface ToolStats extends Record<DurationKey, number | null> {
  service: string;
  tool: string;
  calls: number;
  errors: number;
  error_rate: number;
  bytes: number;
  series: Point[];
  words: Record<DurationKey | "error_rate" | "bytes", string | null>;
}

interface Point {
  time: string;
  times: Times;
  calls: number;
  errors: number;
  mean_ms: number | null;
  max_ms: number | null;
  words: { time: string; mean_ms: string | null; max_ms: string | null };
}

interface Finding {
  service: string;
  tool: string;
  text: string;
  session: string | null;
  step: number | null;
  times?: Times;
}

interface CallPage {
  total: number;
  calls: Call[];
  min_duration: string | null;
  problems: string[];
}

interface Call {
  time: string;
  session: string;
  span: string;
  service: string | null;
  tool: string;
  status: string;
  arguments: string;
  outcome: string;
  duration: string | null;
  size: string;
}

// side_by_side.rs

interface Comparison {
  sessions_a: ComparedSession[];
  sessions_b: ComparedSession[];
  first: number | null;
  differing: number;
  not_compared: string[];
  problems: string[];
  unmatched_rules: string[];
  suggested_ignore: string[];
  rules: string[];
  command: string;
  pairs: Pair[];
}

interface ComparedSession {
  id: string;
  label: string;
  status: string;
  ending: string;
}

interface Pair {
  kind: string;
  server: string | null;
  a: ComparedCall | null;
  b: ComparedCall | null;
  places: DifferingPlace[];
}

interface ComparedCall {
  session: string;
  step: number;
  title: string;
  text: string;
  outcome: string;
  status: string;
  failed: boolean;
  lacks_content: boolean;
  is_masked: boolean;
}

interface DifferingPlace {
  path: string;
  rule: string | null;
  key_rule: string | null;
  diff?: Piece[];
  a?: string | null;
  b?: string | null;
}
