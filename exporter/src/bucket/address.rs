//! Which bucket a URL names, and on which service.

use std::path::Path;

use mcp_trace_core::bail;
use mcp_trace_core::environment::Lookup;
use mcp_trace_core::error::Result;
use mcp_trace_core::ids::stable_hash;

/// Whose interface a bucket has.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Cloud {
    Amazon,
    Google,
    Azure,
}

impl Cloud {
    const ALL: [Self; 3] = [Self::Amazon, Self::Google, Self::Azure];

    fn scheme(self) -> &'static str {
        match self {
            Self::Amazon => "s3",
            Self::Google => "gs",
            Self::Azure => "az",
        }
    }

    /// The variables with which one name means another bucket.
    fn service_variables(self) -> &'static [&'static str] {
        match self {
            Self::Amazon => &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"],
            Self::Google => &["GOOGLE_BASE_URL"],
            Self::Azure => &[
                "AZURE_STORAGE_ENDPOINT",
                "AZURE_ENDPOINT",
                "AZURE_STORAGE_ACCOUNT_NAME",
            ],
        }
    }
}

/// Whether a setting for a directory is a URL instead, of whatever kind.
pub fn is_url(setting: &Path) -> bool {
    let text = setting.to_string_lossy();
    let lacks_a_slash = |cloud: &Cloud| text.starts_with(&format!("{}:/", cloud.scheme()));
    if Cloud::ALL.iter().any(lacks_a_slash) {
        return true;
    }
    // A single letter is a drive of Windows.
    text.split_once("://").is_some_and(|(scheme, _)| {
        scheme.len() > 1 && scheme.chars().all(|letter| letter.is_ascii_alphanumeric())
    })
}

pub(super) struct Address {
    pub(super) cloud: Cloud,
    pub(super) bucket: String,
    /// With no slash at either end.
    prefix: String,
    /// The value of the first variable that chooses a service.
    service: String,
}

impl Address {
    pub(super) fn parse(url: &str, variables: Lookup<'_>) -> Result<Self> {
        // Such a URL may have a credential in it, so the error does not repeat it.
        let (scheme, rest) = url.trim().split_once("://").unwrap_or(("", url));
        let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
        let has_user = bucket.contains('@') || (bucket.contains(':') && path.contains('@'));
        if has_user || url.contains('?') {
            bail!(
                "a bucket's URL takes no user and no query; credentials come from the environment"
            );
        }

        let has_scheme = |cloud: &Cloud| cloud.scheme().eq_ignore_ascii_case(scheme);
        let Some(cloud) = Cloud::ALL.into_iter().find(has_scheme) else {
            bail!("{url:?} is no bucket; write it as s3://BUCKET/PREFIX, or with gs:// or az://");
        };

        let fits_name = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
        if bucket.is_empty() || !bucket.chars().all(fits_name) {
            bail!("{url:?} does not begin with the name of a bucket");
        }
        let folders: Vec<&str> = path.split('/').filter(|name| !name.is_empty()).collect();
        if folders.contains(&".") || folders.contains(&"..") || path.contains(char::is_control) {
            bail!("{url:?} has a prefix that no bucket can have");
        }

        let mut names = cloud.service_variables().iter();
        let service = names.find_map(|name| variables(name)).unwrap_or_default();
        Ok(Self {
            cloud,
            bucket: bucket.into(),
            prefix: folders.join("/"),
            service: service.trim().trim_end_matches('/').into(),
        })
    }

    pub(super) fn prefix(&self) -> &str {
        &self.prefix
    }

    pub(super) fn url_of(&self, key: &str) -> String {
        let url = format!("{}://{}/{key}", self.cloud.scheme(), self.bucket);
        url.trim_end_matches('/').into()
    }

    pub(super) fn id(&self) -> String {
        let place = format!("{} {}", self.url_of(&self.prefix), self.service);
        format!("{:016x}", stable_hash(place.as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Address> {
        Address::parse(url, &|_| None)
    }

    #[test]
    fn slashes_and_the_case_of_the_scheme_do_not_matter() {
        let plain = parse("gs://logs/mcp/prod").unwrap();
        assert_eq!(plain.cloud, Cloud::Google);
        assert_eq!(plain.id(), parse(" GS://logs//mcp/prod/").unwrap().id());
        assert_eq!(parse("az://logs/").unwrap().url_of(""), "az://logs");
    }

    #[test]
    fn one_name_on_two_services_is_two_buckets() {
        let elsewhere = |name: &str| (name == "AWS_ENDPOINT_URL").then(|| "http://a".to_owned());
        let other = Address::parse("s3://logs", &elsewhere).unwrap();
        assert_ne!(other.id(), parse("s3://logs").unwrap().id());
    }

    #[test]
    fn what_is_no_bucket_is_refused_without_its_credentials() {
        for url in [
            "logs",
            "s3://",
            "https://logs/x",
            "s3://logs/../x",
            "s3://a b",
        ] {
            assert!(parse(url).is_err(), "{url}");
        }
        for url in [
            "s3://me:hunter2@logs",
            "s3://me:hunter2/x@logs",
            "me:hunter2@logs",
            "az://logs?sig=hunter2",
        ] {
            assert!(!parse(url).err().unwrap().to_string().contains("hunter2"));
        }
    }
}
