//! Finds the recorded request that a new one repeats.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use mcp_trace_core::mcp::methods;
use mcp_trace_core::names::MASK;
use mcp_trace_core::path::Path;
use mcp_trace_core::redact::RULES_VARIABLE;
use serde_json::{Map, Value, json};
use similar::Algorithm;

use super::recording::RecordedCall;
use crate::client::Answer;
use crate::compare::{Ignore, Side, Survey, Viewpoint};
use crate::difference::differences;
use crate::lazy::Lazy;
use crate::session::turn::Turn;
use crate::text;
use crate::varying::Clock;

/// How many characters of two texts are compared to find the nearest call.
const COMPARED_CHARS: usize = 200;

/// What stands for a question in a table, which would be too large with the questions themselves.
type Digest = [u64; 2];

/// What a request asks, apart from who asks it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Question {
    method: String,
    params: Value,
}

impl Question {
    /// Drops `_meta`, and makes a member that is left out the same as one that is empty. All
    /// handshakes are alike.
    pub(super) fn new(method: &str, params: &Value) -> Self {
        let mut members = match params {
            Value::Object(members) if method != methods::INITIALIZE => members.clone(),
            _ => Map::new(),
        };
        members.retain(|key, value| key != "_meta" && !value.is_null() && *value != json!({}));
        Self {
            method: method.to_owned(),
            params: members.into(),
        }
    }

    /// The same for equal questions, and long enough that no two others share it.
    pub(super) fn digest(&self) -> Digest {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        let first_half = hasher.finish();
        self.hash(&mut hasher);
        [first_half, hasher.finish()]
    }

    pub(super) fn method(&self) -> &str {
        &self.method
    }

    pub(super) fn tool(&self) -> Option<&str> {
        if self.method != methods::TOOLS_CALL {
            return None;
        }
        self.params["name"].as_str()
    }

    /// The tool, else the method.
    fn name(&self) -> &str {
        self.tool().unwrap_or(&self.method)
    }

    fn has_mask(&self) -> bool {
        self.params.to_string().contains(MASK)
    }

    pub(super) fn title(&self) -> String {
        text::turn_title(&Turn {
            method: self.method.clone(),
            tool: self.tool().map(String::from),
            params: Lazy::held(self.params.clone()),
            ..Turn::default()
        })
    }
}

/// How often one client has asked each of a mock's questions.
#[derive(Default)]
pub(super) struct TimesAsked {
    by_question: HashMap<usize, usize>,
    guesses: Vec<String>,
}

impl TimesAsked {
    /// Takes a sentence for each answer so far that may have been another call's.
    pub(super) fn take_guesses(&mut self) -> Vec<String> {
        std::mem::take(&mut self.guesses)
    }
}

#[derive(Clone, Copy)]
struct Occurrence {
    step: u64,
    /// Of the call, among the recorded ones.
    position: usize,
}

struct RecordedQuestion {
    question: Lazy<Question>,
    /// The tool, else the method.
    name: String,
    occurrences: Vec<Occurrence>,
}

/// How far one question is from another. Earlier fields weigh more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Distance {
    name: u32,
    differing_values: usize,
    title: u32,
}

/// The distinct requests of a recording, in the order in which they first came.
pub(super) struct RecordedQuestions {
    all: Vec<RecordedQuestion>,
    index_of: HashMap<Digest, usize>,
    ignore: Ignore,
}

impl RecordedQuestions {
    pub(super) fn new(calls: &[RecordedCall], ignore: Ignore) -> Self {
        let mut questions = Self {
            all: Vec::new(),
            index_of: HashMap::new(),
            ignore,
        };
        for (position, call) in calls.iter().enumerate() {
            let step = call.step;
            questions.add(&call.question, Occurrence { step, position });
        }
        questions
    }

    /// A sentence for each rule that matches nothing in any recorded request.
    pub(super) fn unmatched_rules(&self) -> Vec<String> {
        let mut survey = Survey::new(&self.ignore, [].iter());
        let clock = Clock::new(&(0..=0), []);
        for question in self.questions() {
            if !survey.is_open() {
                break;
            }
            let viewpoint = Viewpoint {
                side: Side::A,
                clock: &clock,
                call: question.name(),
            };
            survey.see(&viewpoint, Path::default(), &question.params);
        }
        survey.finish().unmatched
    }

    fn questions(&self) -> impl Iterator<Item = Question> {
        self.all
            .iter()
            .filter_map(|recorded| recorded.question.get())
    }

    fn add(&mut self, lazy: &Lazy<Question>, occurrence: Occurrence) {
        let Some(question) = lazy.get() else {
            return;
        };
        let index = *self
            .index_of
            .entry(question.digest())
            .or_insert(self.all.len());
        match self.all.get_mut(index) {
            Some(known) => known.occurrences.push(occurrence),
            None => self.all.push(RecordedQuestion {
                question: lazy.clone(),
                name: question.name().to_owned(),
                occurrences: vec![occurrence],
            }),
        }
    }

    /// The position of the call that answers a question this time. The matching calls serve in order,
    /// and then the last one again.
    pub(super) fn next_call(
        &self,
        asked: &Question,
        times_asked: &mut TimesAsked,
    ) -> Option<usize> {
        let matching = self.matching(asked);
        let times = times_asked
            .by_question
            .entry(*matching.first()?)
            .or_default();

        let mut occurrences: Vec<Occurrence> = Vec::new();
        for &index in &matching {
            occurrences.extend(&self.all[index].occurrences);
        }
        occurrences.sort_by_key(|occurrence| occurrence.step);

        let occurrence = occurrences.get(*times).or(occurrences.last())?;
        *times += 1;

        let mut recorded = matching
            .iter()
            .filter_map(|&index| self.all[index].question.get());
        if occurrences.len() > 1
            && let Some(masked) = recorded.find(|question| question.has_mask())
        {
            times_asked.guesses.push(format!(
                "{} recorded calls match {}, and may have differed in what is masked; answered as \
                 at step {}. If that is no secret, record with {RULES_VARIABLE}='!KEY'",
                occurrences.len(),
                masked.title(),
                occurrence.step
            ));
        }
        Some(occurrence.position)
    }

    fn matching(&self, asked: &Question) -> Vec<usize> {
        if self.ignore.rules().is_empty()
            && let Some(&index) = self.index_of.get(&asked.digest())
        {
            return vec![index];
        }

        // Masked and ignored values match anything, which takes a comparison with each question.
        let mut matching = Vec::new();
        for (index, recorded) in self.all.iter().enumerate() {
            if recorded.name == asked.name()
                && let Some(question) = recorded.question.get()
                && question.method == asked.method
                && self.differing_values(&question, asked) == 0
            {
                matching.push(index);
            }
        }
        matching
    }

    /// The error for a question that nothing matches. It names the nearest recorded one.
    pub(super) fn refuse(&self, asked: &Question) -> Answer {
        let nearest = self
            .questions()
            .filter(|question| question.method == asked.method)
            .min_by_key(|question| self.distance(question, asked));

        let Some(nearest) = nearest else {
            let method = &asked.method;
            let message = format!("mcp-trace mock: the recording has no {method} request");
            return Answer::error(Answer::METHOD_NOT_FOUND, &message);
        };
        let message = format!(
            "mcp-trace mock: the recording has no call {}; the nearest is {}",
            asked.title(),
            nearest.title()
        );
        Answer::error(Answer::INVALID_PARAMS, &message)
    }

    fn distance(&self, recorded: &Question, asked: &Question) -> Distance {
        let recorded_name = recorded.params["name"].to_string();
        let asked_name = asked.params["name"].to_string();
        Distance {
            name: text_distance(&recorded_name, &asked_name),
            differing_values: self.differing_values(recorded, asked),
            title: text_distance(&recorded.title(), &asked.title()),
        }
    }

    fn differing_values(&self, recorded: &Question, asked: &Question) -> usize {
        let ignored = self.ignore.for_call(recorded.name());
        differences(
            Path::default(),
            Some(&recorded.params),
            Some(&asked.params),
            &ignored,
        )
        .len()
    }
}

/// From 0 for equal texts to 1000 for texts with nothing in common.
fn text_distance(a: &str, b: &str) -> u32 {
    let a: Vec<_> = a.chars().take(COMPARED_CHARS).collect();
    let b: Vec<_> = b.chars().take(COMPARED_CHARS).collect();
    let edits = similar::capture_diff_slices(Algorithm::Myers, &a, &b);
    let similarity = similar::diff_ratio(&edits, a.len(), b.len());
    (1000.0 * (1.0 - similarity)) as u32
}
