//! Ansible's ranges, as in `till-[01:20]`, `shop-[a:f]` and `10.0.0.[10:50:2]`.

use super::MOST_HOSTS;

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

pub(super) fn expand(pattern: &str) -> Result<Vec<String>, String> {
    let too_many = || format!("this stands for more than {MOST_HOSTS} hosts");
    if pattern.len() > 512 {
        return Err("this is too long for a host".to_owned());
    }
    let (mut all, mut rest) = (vec![String::new()], pattern);
    while let Some((head, (inside, tail))) = rest
        .split_once('[')
        .and_then(|(head, after)| Some((head, after.split_once(']')?)))
    {
        let values = match inside.parse::<std::net::Ipv6Addr>() {
            Ok(_) => vec![format!("[{inside}]")],
            Err(_) => values(inside).ok_or_else(|| {
                format!("[{inside}] is not a range; write it as in [01:20] or [a:f]")
            })?,
        };
        if all.len() * values.len() > MOST_HOSTS {
            return Err(too_many());
        }
        all = all
            .iter()
            .flat_map(|start| {
                values
                    .iter()
                    .map(move |value| format!("{start}{head}{value}"))
            })
            .collect();
        rest = tail;
    }
    Ok(all.into_iter().map(|start| start + rest).collect())
}

fn values(range: &str) -> Option<Vec<String>> {
    let (first, last, step) = match range.split(':').collect::<Vec<_>>()[..] {
        [first, last] => (first, last, 1),
        [first, last, step] => (first, last, step.parse().ok().filter(|step| *step > 0)?),
        _ => return None,
    };
    let letter = |text: &str| LETTERS.find(text).filter(|_| text.len() == 1);
    let values: Vec<_> = if let (Some(first), Some(last)) = (letter(first), letter(last)) {
        LETTERS
            .get(first..=last)?
            .chars()
            .step_by(step)
            .map(String::from)
            .collect()
    } else {
        let width = if first.starts_with('0') {
            first.len()
        } else {
            1
        };
        let numbers = if first.is_empty() {
            0
        } else {
            first.parse::<u32>().ok()?
        }..=last.parse().ok()?;
        numbers
            .step_by(step)
            .take(MOST_HOSTS + 1)
            .map(|number| format!("{number:0width$}"))
            .collect()
    };
    (!values.is_empty()).then_some(values)
}
