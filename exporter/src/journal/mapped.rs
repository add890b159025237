//! Segments that are written through memory, which spares a busy server a system call for each message.
//!
//! A store into a mapping cannot return an error: where the file system has no block for it, the process gets SIGBUS.
//! So only file systems that overwrite in place are used, and a segment's blocks and pages are obtained beforehand, by
//! calls that can fail. A thread of its own does that, and the unmapping. No request waits for it: until a segment is
//! ready, entries are appended to a plain file.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use memmap2::MmapMut;

use super::segment::{MAPPED_HEADER_BYTES, MAPPED_MAGIC, length_mark};
use crate::files;
use crate::system::lock;

/// How long a segment that nobody takes is kept ready. It must outlast the pause between two rounds of Parquet.
const SPARE_LIFETIME: Duration = Duration::from_secs(10);

pub(super) struct Mapped {
    file: File,
    memory: MmapMut,
    /// The bytes of entries so far.
    length: usize,
}

impl Mapped {
    fn create(path: &Path, bytes: usize) -> io::Result<Self> {
        let file = files::private().truncate(true).open(path)?;
        let mut mapped = Self {
            memory: reserve_and_map(&file, bytes)?,
            file,
            length: 0,
        };
        mapped.memory[..MAPPED_MAGIC.len()].copy_from_slice(&MAPPED_MAGIC);
        mapped.commit();
        Ok(mapped)
    }

    pub(super) fn is_full(&self) -> bool {
        MAPPED_HEADER_BYTES + self.length >= self.memory.len()
    }

    pub(super) fn append(&mut self, [head, content]: [&[u8]; 2]) -> io::Result<()> {
        let (start, length) = (
            MAPPED_HEADER_BYTES + self.length,
            head.len() + content.len(),
        );
        if let Some(room) = self.memory.get_mut(start..start + length) {
            let (front, back) = room.split_at_mut(head.len());
            front.copy_from_slice(head);
            back.copy_from_slice(content);
        } else {
            // The last entry runs past the mapping, and makes the file longer.
            self.file.seek(SeekFrom::Start(start as u64))?;
            files::write_both(&mut self.file, [head, content])?;
        }
        self.length += length;
        self.commit();
        Ok(())
    }

    /// Shows readers the entries so far. One store does it, after theirs, so neither a kill nor a reader meets half of one.
    #[expect(unsafe_code)]
    fn commit(&mut self) {
        let place = self.memory[MAPPED_MAGIC.len()..MAPPED_HEADER_BYTES]
            .as_mut_ptr()
            .cast::<u64>();
        // SAFETY: these are 8 writable bytes at offset 8 of a page-aligned mapping, and `&mut self` excludes other access.
        unsafe { AtomicU64::from_ptr(place) }
            .store(length_mark(self.length as u32).to_le(), Ordering::Release);
    }

    /// Gives back the blocks that were not used.
    fn close(self) {
        drop(self.memory);
        let _ = self
            .file
            .set_len((MAPPED_HEADER_BYTES + self.length) as u64);
    }
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
#[allow(
    clippy::unnecessary_cast,
    reason = "the types in `statfs` depend on the processor"
)]
fn reserve_and_map(file: &File, bytes: usize) -> io::Result<MmapMut> {
    use rustix::{fs, process};
    /// ext4, XFS and tmpfs, as `statfs` names them. Btrfs and ZFS copy on write, and an overlay may stand on either.
    const OVERWRITE_IN_PLACE: [u32; 3] = [0xEF53, 0x5846_5342, 0x0102_1994];
    /// While pages are obtained, the server's own threads cannot map memory.
    const STEP_BYTES: usize = 128 << 10;

    // Reserving more than the limit on a file's size would raise SIGXFSZ.
    let is_limited = process::getrlimit(process::Resource::Fsize)
        .current
        .is_some();
    let disk = fs::fstatfs(file)?;
    // The last of a disk's room is for entries, and for the application.
    let is_short = (disk.f_bavail as u64).saturating_mul(disk.f_bsize as u64) < 8 * bytes as u64;
    if is_limited || is_short || !OVERWRITE_IN_PLACE.contains(&(disk.f_type as u32)) {
        return Err(io::ErrorKind::Unsupported.into());
    }
    fs::fallocate(file, fs::FallocateFlags::empty(), 0, bytes as u64)?;
    // SAFETY: the file is new, private to this user, and in a directory that no other writer uses. Readers only read it,
    // and `Mapped::close` shortens it only once it is unmapped.
    let memory = unsafe { MmapMut::map_mut(file) }?;
    for start in (0..bytes).step_by(STEP_BYTES) {
        memory.advise_range(
            memmap2::Advice::PopulateWrite,
            start,
            STEP_BYTES.min(bytes - start),
        )?;
        // Waking this thread may have put a request's thread off its core.
        std::thread::yield_now();
    }
    Ok(memory)
}

#[cfg(not(target_os = "linux"))]
fn reserve_and_map(_: &File, _: usize) -> io::Result<MmapMut> {
    Err(io::ErrorKind::Unsupported.into())
}

enum Job {
    Prepare,
    Close(Mapped),
}

/// The next segment, under a name that readers ignore.
struct Spare {
    path: PathBuf,
    segment: Mutex<Option<Mapped>>,
    is_ready: AtomicBool,
}

impl Spare {
    /// Takes the segment once `rename` has dealt with its file, which no new one may replace meanwhile.
    fn take(&self, rename: impl FnOnce(&Path) -> io::Result<()>) -> Option<Mapped> {
        let mut segment = lock(&self.segment);
        self.is_ready.store(false, Ordering::Relaxed);
        segment.take().filter(|_| rename(&self.path).is_ok())
    }

    fn serve(&self, jobs: &Receiver<Job>, bytes: usize) {
        loop {
            let patience = if self.is_ready.load(Ordering::Relaxed) {
                SPARE_LIFETIME
            } else {
                Duration::MAX
            };
            match jobs.recv_timeout(patience) {
                Ok(Job::Close(segment)) => segment.close(),
                Ok(Job::Prepare) if lock(&self.segment).is_some() => {}
                Ok(Job::Prepare) => match Mapped::create(&self.path, bytes) {
                    Ok(created) => {
                        let mut segment = lock(&self.segment);
                        *segment = Some(created);
                        self.is_ready.store(true, Ordering::Relaxed);
                    }
                    // Plain files serve as well, and report what is wrong with the disk.
                    Err(_) => drop(files::remove(&self.path)),
                },
                Err(end) => {
                    self.take(|path| std::fs::remove_file(path));
                    if end == RecvTimeoutError::Disconnected {
                        return;
                    }
                }
            }
        }
    }
}

/// Has mapped segments made and closed in the background.
pub(super) struct Mapper {
    jobs: Sender<Job>,
    spare: Arc<Spare>,
}

impl Mapper {
    pub(super) fn start(journal: &Path, segment_bytes: usize) -> Option<Self> {
        let (jobs, queue) = mpsc::channel();
        let spare = Arc::new(Spare {
            path: journal.join("spare.tmp"),
            segment: None.into(),
            is_ready: false.into(),
        });
        let (thread, served) = (
            std::thread::Builder::new().name("mcp-trace-mapper".into()),
            spare.clone(),
        );
        thread
            .spawn(move || served.serve(&queue, segment_bytes))
            .ok()
            .map(|_| Self { jobs, spare })
    }

    pub(super) fn prepare(&self) {
        let _ = self.jobs.send(Job::Prepare);
    }

    pub(super) fn is_ready(&self) -> bool {
        self.spare.is_ready.load(Ordering::Relaxed)
    }

    /// The segment that is ready, if there is one, under its final name.
    pub(super) fn take(&self, name: &Path) -> Option<Mapped> {
        self.spare.take(|path| std::fs::rename(path, name))
    }

    pub(super) fn close(&self, segment: Mapped) {
        let _ = self.jobs.send(Job::Close(segment));
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use super::*;
    use crate::journal::{Entry, Field, Op, Segment};
    use mcp_trace_core::ids::Key;

    fn append(mapped: &mut Mapped, number: i64) {
        mapped
            .append(
                Entry::new(Op::Whole, Key::default(), number)
                    .content(Field::Data, &[b'1'; 100])
                    .seal(),
            )
            .unwrap();
    }

    /// The entries' numbers, and whether damage was reported.
    fn read(segment: &Segment) -> (Vec<i64>, bool) {
        let mut reader = segment.read_from(0);
        let numbers = std::iter::from_fn(|| reader.next_entry().unwrap())
            .map(|entry| entry.time)
            .collect();
        (numbers, reader.damage.is_some())
    }

    #[test]
    fn readers_see_the_entries_that_were_whole_when_they_came() {
        let dir = tempfile::tempdir_in("/dev/shm").unwrap();
        let path = dir.path().join("segment");
        let (mut mapped, open) = (Mapped::create(&path, 4096).unwrap(), || {
            Segment::at(0, &path).unwrap().unwrap()
        });
        assert_eq!(read(&open()), (vec![], false));
        (0..3).for_each(|number| append(&mut mapped, number));
        let early = open();
        // What a kill in the middle of a copy leaves.
        mapped.memory[MAPPED_HEADER_BYTES + mapped.length..][..50].fill(7);
        assert_eq!(read(&open()), (vec![0, 1, 2], false));

        let mut count = 3;
        while !mapped.is_full() {
            append(&mut mapped, count);
            count += 1;
        }
        mapped.close();
        assert!(path.metadata().unwrap().len() > 4096);
        assert_eq!(
            (read(&open()), read(&early)),
            (((0..count).collect(), false), (vec![0, 1, 2], false))
        );
    }

    #[test]
    fn any_damage_to_the_header_is_reported_and_costs_no_entry() {
        let dir = tempfile::tempdir_in("/dev/shm").unwrap();
        let path = dir.path().join("segment");
        let mut mapped = Mapped::create(&path, 4096).unwrap();
        (0..3).for_each(|number| append(&mut mapped, number));
        for at in 0..MAPPED_HEADER_BYTES {
            mapped.memory[at] ^= 0x40;
            assert_eq!(
                read(&Segment::at(0, &path).unwrap().unwrap()),
                (vec![0, 1, 2], true),
                "byte {at}"
            );
            mapped.memory[at] ^= 0x40;
        }
    }
}
