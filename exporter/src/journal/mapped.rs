//! Segments that are written through memory, which spares a server a system call for each message.
//!
//! A write into a mapping cannot return an error: where the file system has no block for it, the
//! process gets SIGBUS. So only file systems that overwrite in place are used, and a segment's
//! blocks and pages are obtained beforehand, by calls that can fail.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::MmapMut;

use super::encoder::EntryBytes;
use super::segment::{MAPPED_HEADER_BYTES, MAPPED_MAGIC, length_mark};
use crate::files::{self, BoundedFile};

pub(super) struct MappedSegment {
    file: BoundedFile,
    memory: MmapMut,
    /// The bytes of entries so far.
    length: usize,
}

impl MappedSegment {
    /// This is slow, and fails wherever a mapping would not be safe.
    pub(super) fn create(path: &Path, bytes: usize) -> io::Result<Self> {
        let file = files::create_empty(path)?;
        let mut memory = reserve_and_map(file.as_file(), bytes)?;
        memory[..MAPPED_MAGIC.len()].copy_from_slice(&MAPPED_MAGIC);

        let mut segment = Self {
            file,
            memory,
            length: 0,
        };
        segment.commit();
        Ok(segment)
    }

    /// The place in the file behind the last entry.
    fn end(&self) -> usize {
        MAPPED_HEADER_BYTES + self.length
    }

    pub(super) fn file(&self) -> &File {
        self.file.as_file()
    }

    /// The least that its file must have, or a write would bring SIGBUS.
    pub(super) fn mapped_bytes(&self) -> u64 {
        self.memory.len() as u64
    }

    pub(super) fn is_full(&self) -> bool {
        self.end() >= self.memory.len()
    }

    #[inline]
    pub(super) fn append(&mut self, bytes: EntryBytes<'_>) -> io::Result<()> {
        let start = self.end();
        if let Some(room) = self.memory.get_mut(start..start + bytes.len()) {
            let (for_head, for_content) = room.split_at_mut(bytes.head.len());
            for_head.copy_from_slice(bytes.head);
            for_content.copy_from_slice(bytes.content);
        } else {
            self.append_past_mapping(bytes)?;
        }

        self.length += bytes.len();
        self.commit();
        Ok(())
    }

    /// Makes the file longer.
    #[cold]
    fn append_past_mapping(&mut self, bytes: EntryBytes<'_>) -> io::Result<()> {
        self.file.move_to(self.end() as u64)?;
        self.file.write_both(bytes.head, bytes.content)
    }

    /// Shows readers the entries so far. It takes one atomic write, ordered after the entries'
    /// bytes, so neither a kill nor a reader can meet half an entry.
    #[expect(unsafe_code)]
    fn commit(&mut self) {
        let mark_bytes = &mut self.memory[MAPPED_MAGIC.len()..MAPPED_HEADER_BYTES];
        let pointer = mark_bytes.as_mut_ptr().cast::<u64>();

        // SAFETY: these are 8 writable bytes at offset 8 of a page-aligned mapping, and `&mut self`
        // excludes other access.
        let mark = unsafe { AtomicU64::from_ptr(pointer) };
        mark.store(length_mark(self.length as u32).to_le(), Ordering::Release);
    }

    /// Unmaps the file, and gives back the blocks that were not used.
    pub(super) fn close(self) {
        let end = self.end();
        drop(self.memory);
        let _ = self.file.as_file().set_len(end as u64);
    }

    pub(super) fn into_file(self) -> File {
        self.file.into_file()
    }
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
fn reserve_and_map(file: &File, bytes: usize) -> io::Result<MmapMut> {
    use rustix::fs::{FallocateFlags, fallocate};

    /// Pages are obtained in steps, because meanwhile the server's own threads cannot map memory.
    const STEP_BYTES: usize = 128 << 10;

    if !may_reserve(file)? {
        return Err(io::ErrorKind::Unsupported.into());
    }
    fallocate(file, FallocateFlags::empty(), 0, bytes as u64)?;

    // SAFETY: the file is new, private to this user, and in a directory that no other writer uses.
    // Readers only read it, and `MappedSegment::close` shortens it only once it is unmapped.
    let memory = unsafe { MmapMut::map_mut(file) }?;

    for start in (0..bytes).step_by(STEP_BYTES) {
        let length = STEP_BYTES.min(bytes - start);
        memory.advise_range(memmap2::Advice::PopulateWrite, start, length)?;
        // Waking this thread may have put a request's thread off its core.
        std::thread::yield_now();
    }
    Ok(memory)
}

/// Whether reserving room harms nobody, and makes sure that every write into it finds a
/// block.
#[cfg(target_os = "linux")]
#[allow(
    clippy::unnecessary_cast,
    reason = "the types in `statfs` depend on the processor"
)]
fn may_reserve(file: &File) -> io::Result<bool> {
    // These file systems, as `statfs` names them, overwrite in place. Btrfs and ZFS copy on write,
    // and an overlay may stand on either.
    const EXT4: u32 = 0xEF53;
    const XFS: u32 = 0x5846_5342;
    const TMPFS: u32 = 0x0102_1994;

    // Reserving more than the limit on a file's size would raise SIGXFSZ.
    let has_size_limit = crate::system::max_file_bytes() != u64::MAX;

    let disk = rustix::fs::fstatfs(file)?;
    let overwrites_in_place = matches!(disk.f_type as u32, EXT4 | XFS | TMPFS);
    Ok(!has_size_limit && overwrites_in_place)
}

#[cfg(not(target_os = "linux"))]
fn reserve_and_map(_: &File, _: usize) -> io::Result<MmapMut> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use mcp_trace_core::ids::Key;

    use super::*;
    use crate::journal::encoder::Encoder;
    use crate::journal::format::{Field, Op};
    use crate::journal::reader::EntryReader;
    use crate::journal::segment::JournalSegment;

    fn append(mapped: &mut MappedSegment, number: i64) {
        let mut entry = Encoder::new(Op::Whole, Key::default(), number);
        entry.content(Field::Data, &[b'1'; 100]);
        mapped.append(entry.finish(None)).unwrap();
    }

    /// The entries' numbers, and whether damage was reported.
    fn read(segment: &JournalSegment) -> (Vec<i64>, bool) {
        let mut reader = EntryReader::of_segment(segment.clone(), 0);
        let mut numbers = Vec::new();
        while let Some(entry) = reader.next_entry().unwrap() {
            numbers.push(entry.time);
        }
        (numbers, reader.take_damage().is_some())
    }

    #[test]
    fn readers_see_the_entries_that_were_whole_when_they_came() {
        let dir = tempfile::tempdir_in("/dev/shm").unwrap();
        let path = dir.path().join("segment");
        let mut mapped = MappedSegment::create(&path, 4096).unwrap();
        let open = || JournalSegment::at(0, &path, None).unwrap().unwrap();
        assert_eq!(read(&open()), (vec![], false));

        for number in 0..3 {
            append(&mut mapped, number);
        }
        let early = open();

        // What a kill in the middle of a copy leaves.
        let end = mapped.end();
        mapped.memory[end..][..50].fill(7);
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
        let mut mapped = MappedSegment::create(&path, 4096).unwrap();
        for number in 0..3 {
            append(&mut mapped, number);
        }

        for at in 0..MAPPED_HEADER_BYTES {
            mapped.memory[at] ^= 0x40;
            assert_eq!(
                read(&JournalSegment::at(0, &path, None).unwrap().unwrap()),
                (vec![0, 1, 2], true),
                "byte {at}"
            );
            mapped.memory[at] ^= 0x40;
        }
    }
}
