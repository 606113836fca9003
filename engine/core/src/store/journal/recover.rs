//! Reads a journal back. Each line stands alone, so whatever is sound is kept wherever it lies,
//! and the segments of a damaged line are simply not counted yet.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Seek};
use std::path::Path;

use hetmr_schemas::FORMAT_VERSION;
use hetmr_schemas::digest::sha256;
use hetmr_schemas::journal::{Counted, Header, Record};
use serde_json::Value;

use super::retractions::Retractions;
use super::{Tally, line};
use crate::Error;
use crate::store::dir::{self, JOURNAL, RunDir, VALUES};

/// How many damaged places are named.
const NAMED_MAX: usize = 5;

/// What a journal holds.
#[derive(Debug, Default)]
pub struct Recovered {
    /// The header that stands, for each stage that has a sound one.
    pub headers: BTreeMap<String, Header>,
    /// Each stage's sound answers.
    pub tallies: BTreeMap<String, Tally>,
    /// When, in its leg, the last of those came.
    pub last_seconds: f64,
    places: Vec<String>,
    damaged_lines: usize,
    retractions: Retractions,
}

/// Why a journal cannot be used at all.
#[derive(Debug, thiserror::Error)]
enum Unusable {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it has format version {0}, which needs a newer hetmr")]
    Newer(u64),
    #[error("line {0} belongs to another run")]
    Foreign(usize),
    #[error(transparent)]
    MergeError(#[from] hetmr_schemas::partial::MergeError),
}

impl Recovered {
    /// Where the journal is damaged, if it is.
    pub fn damage(&self) -> Option<String> {
        let more = match self.damaged_lines - self.places.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        (self.damaged_lines > 0).then(|| format!("{}{more}", self.places.join(", ")))
    }

    fn note_damage(&mut self, line: usize, byte: usize) {
        self.damaged_lines += 1;
        if self.places.len() < NAMED_MAX {
            self.places.push(format!("line {line} (byte {byte})"));
        }
    }

    /// Says whether the line was sound.
    fn take(
        &mut self,
        text: &[u8],
        number: usize,
        values: &Path,
        visit: &mut dyn FnMut(Counted),
    ) -> Result<bool, Unusable> {
        let Some(body) = line::verified(text) else {
            return Ok(text.trim_ascii().is_empty());
        };
        // The version is read first, since a newer header may not parse.
        if body.starts_with(br#"{"header""#)
            && let Ok(value) = serde_json::from_slice::<Value>(body)
            && let Some(version) = value["header"]["version"].as_u64()
            && version > u64::from(FORMAT_VERSION)
        {
            return Err(Unusable::Newer(version));
        }
        let answer = match serde_json::from_slice(body) {
            Ok(Record::Answer(answer)) => Some(answer),
            Ok(Record::Large { sha256 }) => large(values, &sha256),
            Ok(Record::Failure(failure)) => {
                if !self
                    .retractions
                    .cancel(&failure.stage, failure.position, 1, number)
                {
                    (self.tallies.entry(failure.stage.clone()).or_default()).give_up(failure);
                }
                return Ok(true);
            }
            Ok(Record::Retract(_)) => return Ok(true),
            Ok(Record::Header(header)) => {
                return self.set_header(header).ok_or(Unusable::Foreign(number));
            }
            Err(_) => None,
        };
        let Some(answer) = answer else {
            return Ok(false);
        };
        if self
            .retractions
            .cancel(&answer.stage, answer.start, answer.segments, number)
        {
            return Ok(true);
        }
        let counts = self
            .tallies
            .entry(answer.stage.clone())
            .or_default()
            .add(&answer)?;
        if counts {
            self.last_seconds = answer.at_seconds;
            visit(answer);
        }
        Ok(counts)
    }

    /// Nothing, if `header` cannot follow the stage's last.
    fn set_header(&mut self, header: Header) -> Option<bool> {
        let tally = self.tallies.entry(header.stage.clone()).or_default();
        if let Some(last) = self
            .headers
            .get(&header.stage)
            .filter(|last| **last != header)
        {
            let keeps_positions = header.has_same_cut(last) && header.order == last.order;
            (header.revision > last.revision && (keeps_positions || tally.counted.is_empty()))
                .then_some(())?;
            if !keeps_positions {
                tally.failed.clear();
            }
        }
        self.headers.insert(header.stage.clone(), header);
        Some(true)
    }
}

fn large(values: &Path, hash: &str) -> Option<Counted> {
    hash.bytes()
        .all(|byte| byte.is_ascii_hexdigit())
        .then_some(())?;
    let path = values.join(format!("{hash}.json"));
    let bytes = dir::bytes(&path).ok()?;
    (sha256(&bytes) == hash).then(|| serde_json::from_slice(&bytes).ok())?
}

/// Reads the journal in `dir`, and shows `visit` each answer that counts.
pub fn read(dir: &RunDir, mut visit: impl FnMut(Counted)) -> Result<Recovered, Error> {
    let path = dir.file(JOURNAL);
    let file = dir::open(&path).map_err(Error::reading(&path))?;
    recover(BufReader::new(file), &dir.file(VALUES), &mut visit).map_err(
        |unusable| match unusable {
            Unusable::Newer(version) => Error::Newer(path.clone(), version),
            other => Error::reading(&path)(other),
        },
    )
}

fn recover(
    mut journal: impl BufRead + Seek,
    values: &Path,
    visit: &mut dyn FnMut(Counted),
) -> Result<Recovered, Unusable> {
    let mut recovered = Recovered {
        retractions: Retractions::scan(&mut journal)?,
        ..Recovered::default()
    };
    // A live journal may have gained a retraction since.
    let scanned = journal.stream_position()?;
    journal.rewind()?;
    line::for_each(journal.take(scanned), |text, number, offset| {
        // A block of zeros can swallow the ends of the lines on either side of it.
        let mut sound = !text.contains(&0);
        for piece in text.split(|&byte| byte == 0).filter(|it| !it.is_empty()) {
            sound &= recovered.take(piece, number, values, visit)?;
        }
        if !sound {
            recovered.note_damage(number, offset);
        }
        Ok::<_, Unusable>(())
    })?;
    Ok(recovered)
}

#[cfg(test)]
mod tests {
    use hetmr_schemas::dag::Phase;
    use hetmr_schemas::order::Order;
    use hetmr_schemas::partial::Partial;
    use hetmr_schemas::plan::Solver;
    use hetmr_schemas::protocol::agent::LeaseId;
    use hetmr_schemas::shape::Shape;

    use super::*;

    fn recover(journal: &[u8]) -> Result<Recovered, Unusable> {
        super::recover(std::io::Cursor::new(journal), Path::new(""), &mut drop)
    }

    impl Recovered {
        fn tally(&self) -> Tally {
            self.tallies.get("").cloned().unwrap_or_default()
        }
    }

    fn header(version: u32, segments: u64) -> String {
        let (cut, block, duplicates) = ("test".into(), 1, true);
        let header = Header {
            version,
            stage: String::new(),
            identity: Default::default(),
            revision: 0,
            mixed: false,
            shape: Shape {
                cut,
                segments,
                block,
                duplicates,
            },
            order: Order::from(&Solver::default()),
        };
        line::encode(&Record::Header(header)).unwrap()
    }

    /// Answer `n` covers position `n` and is worth 2^n, so the total shows which were kept.
    fn answer(n: u64) -> String {
        let answer = Counted {
            stage: String::new(),
            start: n,
            segments: 1,
            rows: Vec::new(),
            entries: Vec::new(),
            outputs: Vec::new(),
            value: Partial::of_count("n", 1 << n),
            agent: "a".into(),
            lease: LeaseId(n),
            phase: Phase::Map,
            at_seconds: 1.0,
            busy_seconds: 0.5,
        };
        line::encode(&Record::Answer(answer)).unwrap()
    }

    fn journal() -> Vec<u8> {
        (header(1, 100) + &(0..100).map(answer).collect::<String>()).into_bytes()
    }

    const ALL: u128 = (1 << 100) - 1;

    #[test]
    fn a_cut_at_any_byte_of_the_last_record_loses_that_record_alone() {
        let whole = journal();
        let last = whole.len() - answer(99).len();
        for cut in last + 1..whole.len() - 1 {
            let recovered = recover(&whole[..cut]).unwrap();
            assert_eq!(recovered.tally().total.count("n"), ALL >> 1);
            assert_eq!(recovered.damage(), Some(format!("line 101 (byte {last})")));
        }
        let unended = recover(&whole[..whole.len() - 1]).unwrap();
        assert_eq!(
            (unended.tally().total.count("n"), unended.damage()),
            (ALL, None)
        );
    }

    #[test]
    fn zeros_lose_exactly_the_records_that_they_touch() {
        for from in (0..3000).step_by(7) {
            let mut bytes = journal();
            bytes[from..from + 8192].fill(0);
            let (mut start, mut untouched) = (header(1, 100).len(), 0);
            for n in 0..100 {
                let end = start + answer(n).len();
                untouched |= u128::from(end - 1 <= from || start >= from + 8192) << n;
                start = end;
            }
            let recovered = recover(&bytes[..]).unwrap();
            assert_eq!(recovered.tally().total.count("n"), untouched, "from {from}");
            assert!(recovered.damage().is_some());
        }
    }

    #[test]
    fn no_flipped_bit_changes_a_value() {
        let line = answer(3).into_bytes();
        for bit in 0..(line.len() - 1) * 8 {
            let mut bytes = line.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert!(
                recover(&bytes[..]).unwrap().tally().counted.is_empty(),
                "bit {bit}"
            );
        }
    }

    #[test]
    fn a_repeated_record_counts_once_and_crlf_is_harmless() {
        let text = (header(1, 9) + &answer(2) + &answer(2)).replace('\n', "\r\n");
        let recovered = recover(text.as_bytes()).unwrap();
        assert_eq!(recovered.tally().total.count("n"), 4);
        assert!(recovered.damage().unwrap().starts_with("line 3"));
    }

    #[test]
    fn another_runs_header_and_a_newer_format_are_refused() {
        let joined = header(1, 9) + &header(1, 10);
        assert!(matches!(
            recover(joined.as_bytes()),
            Err(Unusable::Foreign(2))
        ));
        assert!(matches!(
            recover(header(2, 9).as_bytes()),
            Err(Unusable::Newer(2))
        ));
    }
}
