//! Parquet's own encryption: AES-256-GCM on every page and on the footer, with one key.

use parquet::errors::Result;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::WriterPropertiesBuilder;

use crate::encryption::StoreKey;

#[cfg(feature = "encryption")]
pub(super) fn for_writing(
    properties: WriterPropertiesBuilder,
    key: &StoreKey,
) -> Result<WriterPropertiesBuilder> {
    use parquet::encryption::encrypt::FileEncryptionProperties;

    /// The most that a page's header can state.
    const UNLIMITED: usize = i32::MAX as usize;

    let encryption = FileEncryptionProperties::builder(key.to_bytes()).build()?;
    // DuckDB can decrypt only the first page of values that a column has in a row group. So nothing
    // may begin a second one, and the size of the group is the only limit.
    Ok(properties
        .with_file_encryption_properties(encryption)
        .set_data_page_size_limit(UNLIMITED)
        .set_data_page_row_count_limit(UNLIMITED)
        .set_dictionary_page_size_limit(UNLIMITED))
}

#[cfg(feature = "encryption")]
pub(super) fn for_reading(
    reader: ParquetMetaDataReader,
    key: &StoreKey,
) -> Result<ParquetMetaDataReader> {
    use parquet::encryption::decrypt::FileDecryptionProperties;

    let decryption = FileDecryptionProperties::builder(key.to_bytes()).build()?;
    Ok(reader.with_decryption_properties(Some(decryption)))
}

#[cfg(not(feature = "encryption"))]
pub(super) fn for_writing(
    _: WriterPropertiesBuilder,
    key: &StoreKey,
) -> Result<WriterPropertiesBuilder> {
    key.unreachable()
}

#[cfg(not(feature = "encryption"))]
pub(super) fn for_reading(
    _: ParquetMetaDataReader,
    key: &StoreKey,
) -> Result<ParquetMetaDataReader> {
    key.unreachable()
}
