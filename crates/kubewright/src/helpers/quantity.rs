//! Resource quantities by value, so that `1000m` equals `1` and `1Gi` exceeds `1G`.
//!
//! ```
//! use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
//! use kubewright::quantity;
//!
//! let (requested, limit) = (Quantity("1000m".into()), Quantity("1".into()));
//! assert!(quantity::compare(&requested, &limit)?.is_eq());
//! # Ok::<(), kubewright::Error>(())
//! ```

use std::cmp::Ordering;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::Error;

/// Compares two quantities. Like the server, it rounds up to billionths.
pub fn compare(a: &Quantity, b: &Quantity) -> Result<Ordering, Error> {
    Ok(billionths(a)?.cmp(&billionths(b)?))
}

/// The quantity in whole units, such as bytes, rounded away from zero.
pub fn value(quantity: &Quantity) -> Result<i128, Error> {
    Ok(divide_up(billionths(quantity)?, 1_000_000_000))
}

/// The quantity in thousandths, such as millicores, rounded away from zero.
pub fn milli_value(quantity: &Quantity) -> Result<i128, Error> {
    Ok(divide_up(billionths(quantity)?, 1_000_000))
}

fn divide_up(number: i128, divisor: i128) -> i128 {
    number / divisor + (number % divisor).signum()
}

fn billionths(quantity: &Quantity) -> Result<i128, Error> {
    parse(quantity.0.trim()).ok_or_else(|| {
        let problem = "it is not a quantity below 1e29; write a number with an optional suffix, as in `500m` or `2Gi`";
        Error::invalid(format!("{:?}", quantity.0), problem)
    })
}

fn parse(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (number, suffix) =
        unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;

    let place = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|at| at as i64);
    let (binary, decimal) =
        match (place(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]), place(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]))
        {
            (Some(at), _) => (10 * (at + 1), 0),
            (_, Some(at)) => (0, 3 * at - 9),
            _ => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()),
        };
    let scaled = digits.checked_mul(1 << binary)?;
    let exponent = decimal + 9 - fraction.len() as i64;
    let power = u32::try_from(exponent.abs()).ok().and_then(|exponent| 10i128.checked_pow(exponent));
    let magnitude = match power {
        _ if scaled == 0 => 0,
        _ if exponent >= 0 => scaled.checked_mul(power?)?,
        Some(power) => divide_up(scaled, power),
        None => 1,
    };
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(a: &str, b: &str) -> Result<Ordering, Error> {
        compare(&Quantity(a.into()), &Quantity(b.into()))
    }

    #[test]
    fn spellings_of_one_value_are_equal() {
        let same = [("1000m", "1"), ("0.5", "500m"), ("1.5Gi", "1536Mi"), ("1e3", "1k"), ("1E", "1E18"), ("+1.", "1")];
        for (a, b) in same.into_iter().chain([(".1u", "100n"), ("0.1n", "1n"), ("1e-400", "1n"), ("0e999", "-0")]) {
            assert!(order(a, b).unwrap().is_eq(), "{a} and {b}");
        }
        assert!(order("1Gi", "1G").unwrap().is_gt() && order("-2", "-1").unwrap().is_lt());
        assert_eq!(value(&Quantity("1500m".into())).unwrap(), 2);
        assert_eq!(milli_value(&Quantity("-0.0001".into())).unwrap(), -1);
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "banana", "1 Gi", "1gi", "1K", "1.2.3", "--1", "1e", "Gi", "1e999"] {
            assert!(order(text, "1").is_err(), "{text:?}");
        }
    }

    #[test]
    fn any_text_gets_a_verdict_and_suffixes_scale_exactly() {
        let mut random = fastrand::Rng::with_seed(10);
        let pieces = ["0", "9", "99999999999999", ".", "-", "+", "e", "E", "Ei", "m", "é"];
        for _ in 0..20_000 {
            let text: String = (0..random.u8(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert!(order(&text, &text).ok().is_none_or(Ordering::is_eq));
            let number = random.i64(-1 << 40..1 << 40);
            assert!(order(&format!("{number}Mi"), &format!("{}", number << 20)).unwrap().is_eq());
        }
    }
}
