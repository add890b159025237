//! How a step gets its number.
//!
//! A session counts its steps from 1, in the order in which they reach the journal. A request and
//! its response are two steps, stored in the `seq` and `end_seq` columns of one row. A number is
//! used up even if its entry is lost, so that a reader can see the hole.

/// Which number an entry takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Numbering {
    /// None. Log lines, the application's spans and ends without a response are not steps.
    None,
    /// The next, as `seq`.
    Step,
    /// The same for a ping, which may never be exported and so must not carry the ping count.
    PingStep,
    /// The next, as `end_seq`.
    ResponseStep,
}

/// What an entry says about its place in the session.
#[derive(Default, PartialEq, Eq, Debug)]
pub(super) struct AssignedStep {
    pub(super) seq: Option<i64>,
    pub(super) end_seq: Option<i64>,
    /// The steps taken by successful pings so far, if no earlier row has reported that many.
    pub(super) ping_steps: Option<i64>,
}

#[derive(Default)]
pub(super) struct StepCounter {
    last_number: i64,
    /// Successful pings are not exported. Their steps are counted, and reported in a later row, so
    /// that whoever reads from a back end does not take them for a gap.
    ping_steps: i64,
    reported_ping_steps: i64,
}

impl StepCounter {
    pub(super) fn assign(&mut self, numbering: Numbering) -> AssignedStep {
        let mut step = AssignedStep::default();
        match numbering {
            Numbering::None => {}
            Numbering::Step => {
                step.seq = Some(self.take_next());
                step.ping_steps = self.take_unreported_ping_steps();
            }
            Numbering::PingStep => step.seq = Some(self.take_next()),
            Numbering::ResponseStep => step.end_seq = Some(self.take_next()),
        }
        step
    }

    fn take_next(&mut self) -> i64 {
        self.last_number += 1;
        self.last_number
    }

    pub(super) fn count_successful_ping(&mut self) {
        // Its request and its response.
        self.ping_steps += 2;
    }

    fn take_unreported_ping_steps(&mut self) -> Option<i64> {
        if self.ping_steps == self.reported_ping_steps {
            return None;
        }
        self.reported_ping_steps = self.ping_steps;
        Some(self.ping_steps)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_and_responses_share_one_count_and_logs_take_no_number() {
        let mut steps = StepCounter::default();

        assert_eq!(steps.assign(Numbering::Step).seq, Some(1));
        assert_eq!(steps.assign(Numbering::None), AssignedStep::default());
        assert_eq!(steps.assign(Numbering::Step).seq, Some(2));

        let response = steps.assign(Numbering::ResponseStep);
        assert_eq!(response.seq, None);
        assert_eq!(response.end_seq, Some(3));
    }

    #[test]
    fn the_next_step_that_is_no_ping_reports_the_pings_so_far() {
        let mut steps = StepCounter::default();
        for _ in 0..2 {
            assert_eq!(steps.assign(Numbering::PingStep).ping_steps, None);
            assert_eq!(steps.assign(Numbering::ResponseStep).ping_steps, None);
            steps.count_successful_ping();
        }

        let next = steps.assign(Numbering::Step);
        assert_eq!(next.seq, Some(5));
        assert_eq!(next.ping_steps, Some(4));
        assert_eq!(steps.assign(Numbering::Step).ping_steps, None);
    }
}
