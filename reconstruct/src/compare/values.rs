//! Where two JSON values differ.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use mcp_trace_core::names::MASK;
use serde::Serialize;
use serde_json::{Map, Value};
use similar::{Algorithm, DiffTag};

use mcp_trace_core::path::{Path, Segment};

/// Keys and paths whose differences do not count.
#[derive(Clone, Default, Debug)]
pub struct Ignore(pub(crate) Vec<Path>);

impl Ignore {
    /// Each rule is a key, or a path in which `*` is any key or index. It matches at any depth.
    pub fn new(rules: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(
            rules
                .into_iter()
                .map(|rule| Path::parse(rule.as_ref()))
                .collect(),
        )
    }

    fn covers(&self, path: &Path) -> bool {
        self.0.iter().any(|rule| rule.matches_end_of(path))
    }

    pub(crate) fn covers_any_of(&self, path: &Path) -> bool {
        !self.0.is_empty()
            && (1..=path.0.len()).any(|length| self.covers(&Path(path.0[..length].to_vec())))
    }
}

/// One place where two sides differ. `None` is no value there.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Difference {
    pub(crate) path: Path,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) a: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) b: Option<Value>,
}

/// Takes out what differs on every run: trace context, progress tokens, task ids and times, and request state.
pub(crate) fn strip_volatile(body: &mut Value) {
    let Value::Object(members) = body else { return };
    if members.contains_key("taskId") {
        members.retain(|key, _| {
            !["taskId", "createdAt", "lastUpdatedAt", "ttlMs", "ttl"].contains(&key.as_str())
        });
    }
    members.remove("requestState");
    members.get_mut("task").map(strip_volatile);
    members
        .get_mut("tasks")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .for_each(strip_volatile);
    if let Some(Value::Object(meta)) = members.get_mut("_meta") {
        let volatile = [
            "traceparent",
            "tracestate",
            "baggage",
            "progressToken",
            "/subscriptionId",
            "/related-task",
        ];
        meta.retain(|key, _| !volatile.iter().any(|name| key.ends_with(name)));
        if meta.is_empty() {
            members.remove("_meta");
        }
    }
}

/// The object or list that a string holds as JSON.
pub(crate) fn json_in(text: &str) -> Option<Value> {
    text.trim_start()
        .starts_with(['{', '['])
        .then(|| serde_json::from_str(text).ok())
        .flatten()
}

pub(crate) fn differences(
    mut root: Path,
    a: Option<&Value>,
    b: Option<&Value>,
    ignore: &Ignore,
) -> Vec<Difference> {
    let mut found = Vec::new();
    if !ignore.covers_any_of(&root) {
        Comparison {
            ignore,
            found: &mut found,
        }
        .sides(&mut root, a, b);
    }
    found
}

/// Whether a text is the other with some parts masked.
fn is_masked_form(masked: &str, text: &str) -> bool {
    let Some((first, rest)) = masked.split_once(MASK) else {
        return false;
    };
    let (middle, last) = rest.rsplit_once(MASK).unwrap_or(("", rest));
    let inner = text
        .strip_prefix(first)
        .and_then(|text| text.strip_suffix(last));
    inner
        .and_then(|inner| {
            middle
                .split(MASK)
                .try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))
        })
        .is_some()
}

struct Comparison<'a> {
    ignore: &'a Ignore,
    found: &'a mut Vec<Difference>,
}

impl Comparison<'_> {
    fn sides(&mut self, path: &mut Path, a: Option<&Value>, b: Option<&Value>) {
        // JSON in text can nest without end, where a parsed value cannot.
        const MAX_PATH: usize = 200;
        if a == b || self.ignore.covers(path) {
            return;
        }
        match (a, b) {
            (Some(Value::Object(a)), Some(Value::Object(b))) => return self.objects(path, a, b),
            (Some(Value::Array(a)), Some(Value::Array(b))) => return self.lists(path, a, b),
            (Some(Value::Number(a)), Some(Value::Number(b)))
                if (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64() =>
            {
                return;
            }
            (Some(Value::String(a)), Some(Value::String(b))) => {
                match json_in(a)
                    .zip(json_in(b))
                    .filter(|_| path.0.len() < MAX_PATH)
                {
                    Some((a, b)) => return self.sides(path, Some(&a), Some(&b)),
                    None if is_masked_form(a, b) || is_masked_form(b, a) => return,
                    None => {}
                }
            }
            (Some(a), Some(b)) if a == MASK || b == MASK => return,
            _ => {}
        }
        self.found.push(Difference {
            path: path.clone(),
            a: a.cloned(),
            b: b.cloned(),
        });
    }

    fn objects(&mut self, path: &mut Path, a: &Map<String, Value>, b: &Map<String, Value>) {
        for key in a.keys().chain(b.keys().filter(|key| !a.contains_key(*key))) {
            path.below(Segment::Key(key.clone()), |path| {
                self.sides(path, a.get(key), b.get(key))
            });
        }
    }

    fn lists(&mut self, path: &mut Path, a: &[Value], b: &[Value]) {
        // Tool definitions are a set, and are best reported by name.
        let by_name = |list: &[Value]| {
            list.iter()
                .map(|tool| Some((tool["name"].as_str()?.into(), tool.clone())))
                .collect::<Option<Map<_, _>>>()
        };
        if let Some((a, b)) = (*path == Path::parse("result.tools"))
            .then(|| by_name(a).zip(by_name(b)))
            .flatten()
        {
            return self.objects(path, &a, &b);
        }
        let blocks = if a.len() == b.len() {
            vec![(0..a.len(), 0..b.len())]
        } else {
            changed_blocks(a, b)
        };
        for (in_a, in_b) in blocks {
            for offset in 0..in_a.len().max(in_b.len()) {
                let index = offset
                    + if offset < in_a.len() {
                        in_a.start
                    } else {
                        in_b.start
                    };
                path.below(Segment::Index(index), |path| {
                    self.sides(
                        path,
                        a[in_a.clone()].get(offset),
                        b[in_b.clone()].get(offset),
                    )
                });
            }
        }
    }
}

type Block = (std::ops::Range<usize>, std::ops::Range<usize>);

fn changed_blocks<T: Eq + std::hash::Hash>(a: &[T], b: &[T]) -> Vec<Block> {
    let steps = similar::capture_diff_slices_deadline(
        Algorithm::Myers,
        a,
        b,
        Some(Instant::now() + Duration::from_secs(1)),
    );
    steps
        .iter()
        .filter(|step| step.tag() != DiffTag::Equal)
        .map(|step| (step.old_range(), step.new_range()))
        .collect()
}

impl Difference {
    /// For texts of several lines: each line that is on one side only, with that side's sign and line number.
    pub(crate) fn changed_lines(&self) -> Option<Vec<(char, usize, Cow<'_, str>)>> {
        let [a, b] = [self.a.as_ref()?.as_str()?, self.b.as_ref()?.as_str()?]
            .map(|text| text.split('\n').collect::<Vec<_>>());
        let side = |(sign, lines, range): (char, &[&'_ str], std::ops::Range<usize>)| {
            range
                .map(|at| (sign, at + 1, lines[at].to_owned().into()))
                .collect::<Vec<_>>()
        };
        let lines = changed_blocks(&a, &b)
            .into_iter()
            .flat_map(|(in_a, in_b)| [('-', &a[..], in_a), ('+', &b[..], in_b)])
            .flat_map(side);
        (a.len() > 1 || b.len() > 1).then(|| lines.collect())
    }

    /// The rule that would ignore this, if both sides look like a time or a random id.
    pub(crate) fn suggested_rule(&self) -> Option<String> {
        let key = self.path.last_key()?;
        let is_volatile = |value: &Value| match value {
            Value::String(text) => {
                !text.contains(' ') && looks_random(text) || looks_like_time(text)
            }
            Value::Number(number) => number.as_f64().is_some_and(|number| number > 1e9),
            _ => false,
        };
        let whole_path = || {
            Path(
                self.path
                    .0
                    .iter()
                    .map(|segment| {
                        if let Segment::Index(_) = segment {
                            Segment::Key("*".into())
                        } else {
                            segment.clone()
                        }
                    })
                    .collect(),
            )
        };
        // These keys hold whole results, so ignoring one by name would ignore nearly everything.
        let rule = if ["text", "id", "value", "data"].contains(&key) {
            whole_path()
        } else {
            Path::key(key)
        };
        (is_volatile(self.a.as_ref()?) && is_volatile(self.b.as_ref()?) && key != "text")
            .then(|| rule.to_string())
    }
}

pub(crate) fn looks_random(word: &str) -> bool {
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    word.len() >= 6
        && (digits >= 2 || (word.len() >= 8 && word.bytes().all(|byte| byte.is_ascii_hexdigit())))
}

fn looks_like_time(text: &str) -> bool {
    let shape: String = text
        .chars()
        .take(40)
        .map(|c| if c.is_ascii_digit() { '9' } else { c })
        .collect();
    text.len() <= 40 && (shape.contains("9999-99-99") || shape.contains("99:99:99"))
}
