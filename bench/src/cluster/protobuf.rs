//! Takes apart and assembles the API server's protobuf lists, leaving the items encoded.
//!
//! A body is a magic number and a `runtime.Unknown`, whose field 1 is the type and field 2 the list. In the list,
//! field 1 is the `ListMeta` and each field 2 an item.

pub(super) const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
const MAGIC: &[u8] = b"k8s\0";
const LENGTH_DELIMITED: usize = 2;

pub(super) fn items(body: &[u8]) -> Option<Vec<&[u8]>> {
    fields(fields(body.strip_prefix(MAGIC)?, 2)?.first()?, 2)
}

pub(super) fn list(api_version: &str, kind: &str, resource_version: &str, next: &str, items: &[Vec<u8>]) -> Vec<u8> {
    let type_meta = message([(1, api_version.as_bytes()), (2, kind.as_bytes())]);
    let list_meta = message([(2, resource_version.as_bytes()), (3, next.as_bytes())]);
    let list = message([(1, &*list_meta)].into_iter().chain(items.iter().map(|item| (2, &**item))));
    [MAGIC, &message([(1, &*type_meta), (2, &*list)])].concat()
}

/// The values of field `number`, in a message whose fields are all length-delimited.
fn fields(mut message: &[u8], number: usize) -> Option<Vec<&[u8]>> {
    let mut values = Vec::new();
    while !message.is_empty() {
        let tag = take_varint(&mut message).filter(|tag| tag & 7 == LENGTH_DELIMITED)?;
        let length = take_varint(&mut message)?;
        let value = message.split_off(..length)?;
        if tag >> 3 == number {
            values.push(value);
        }
    }
    Some(values)
}

fn message<'a>(fields: impl IntoIterator<Item = (usize, &'a [u8])>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (number, value) in fields {
        put_varint(&mut bytes, number << 3 | LENGTH_DELIMITED);
        put_varint(&mut bytes, value.len());
        bytes.extend_from_slice(value);
    }
    bytes
}

fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
    let digits = bytes.split_off(..=bytes.iter().position(|byte| byte & 0x80 == 0)?)?;
    Some(digits.iter().rev().fold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)))
}

fn put_varint(bytes: &mut Vec<u8>, mut value: usize) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_survive_a_list_and_a_cut_list_is_refused() {
        let sent = [vec![], vec![1; 127], vec![2; 128], vec![3; 20_000]];
        let body = list("v1", "PodList", "7", "", &sent);
        assert_eq!(items(&body).unwrap(), sent);
        assert_eq!(items(&body[..body.len() - 1]), None);
    }
}
