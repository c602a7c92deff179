//! Whose mail a forward carries. Clients differ in their markers, and translate them.

use roost_events::mail::Forwarded;
use roost_proof::pattern;

use super::content::Content;

const LINES_SEARCHED: usize = 400;
const MAX_FORWARDED: usize = 10;

pub fn has_forward_prefix(subject: &str) -> bool {
    pattern!(r"(?i)^(\[[^\]]*\]\s*)*\[?(fwd?|wg|tr|rv|i|enc|pd|vb|vs|vl|fs|doorst|[iİ]lt|továbbítás|пересл|πρθ|转发|轉寄|転送|전달)\s*[:：]").is_match(subject)
}

fn has_reply_prefix(subject: &str) -> bool {
    pattern!(r"(?i)^(\[[^\]]*\]\s*)*(re|aw|sv|antw|odp|r|rif|res|ynt|отв|回复|答复)(\[\d+\])?\s*[:：]")
        .is_match(subject)
}

/// Those in its text, and then those that are attached.
pub fn mails_in(subject: &str, content: &Content) -> Vec<Forwarded> {
    let attached = content.enclosed.iter().filter_map(|mail| {
        // It may quote or forward others in turn.
        let lines: Vec<_> = mail.text.lines().take(LINES_SEARCHED).collect();
        let own = &lines[..senders(&lines).first().map_or(lines.len(), |(at, _)| *at)];
        Some(Forwarded { from: mail.from.clone()?, text: format!("{}\n{}", mail.subject, own.join("\n")) })
    });
    inline(subject, &content.text).unwrap_or_default().into_iter().chain(attached).take(MAX_FORWARDED).collect()
}

fn senders(lines: &[&str]) -> Vec<(usize, String)> {
    (0..lines.len())
        .filter_map(|at| Some((at, sender_at(&lines[at..], at.checked_sub(1).map(|above| lines[above]))?)))
        .collect()
}

fn inline(subject: &str, text: &str) -> Option<Vec<Forwarded>> {
    let marker = pattern!(
        r"(?ix) ^[\s>]*-{2,}\s*[^-\n]{0,30}(forward|weitergeleitet|transféré|reenviad|inoltrat|doorgestuurd|encaminhad|reencaminhad|przekazan|vidarebefordra|videresend
            |välitetty|přeposlan|preposlan|továbbított|redirecționat|İletil|пересылаем|перенаправлен|переслан|переслано|転送|转发|轉寄|전달)[^-\n]{0,30}-{2,}
        | ^[\s>]*(begin\ forwarded\ message|anfang\ der\ weitergeleiteten|début\ du\ message\ (réexpédié|transféré)|inicio\ del\ mensaje\ reenviado
            |inizio\ messaggio\ inoltrato|begin\ doorgestuurd|início\ da\ mensagem\ (re)?encaminhada|początek\ przekazywanej|начало\ переадресованного)"
    );
    let lines: Vec<_> = text.lines().take(LINES_SEARCHED).collect();
    // Outlook's markers are the same in a reply, and a reply may quote a forward. So the subject decides.
    let start = match lines.iter().position(|line| marker.is_match(line)) {
        _ if has_reply_prefix(subject) => return None,
        // In Finnish, "VS:" is a reply.
        None if subject.to_lowercase().starts_with("vs") && text.contains("Lähettäjä") => return None,
        Some(start) => start,
        None if has_forward_prefix(subject) => 0,
        None => return None,
    };
    let rest = &lines[start..];
    let senders = senders(rest);
    let ends = senders.iter().skip(1).map(|(at, _)| *at).chain([rest.len()]);
    Some(
        senders
            .iter()
            .zip(ends)
            .map(|((at, from), end)| Forwarded { from: from.clone(), text: rest[*at..end].join("\n") })
            .collect(),
    )
}

/// The address in the first of these lines, if that line says who wrote the mail below it.
fn sender_at(lines: &[&str], above: Option<&str>) -> Option<String> {
    let from = pattern!(
        r"(?ix)(?:^[\s>*]*|--\s*) (from|von|de|da|van|od|fra|från|lähettäjä|feladó|kimden|gönderen|de\ la|expeditor|expéditeur|nadawca|šalje|mittente|remitente
        | от|от\ кого|отправитель|від|від\ кого|από|差出人|送信元|发件人|寄件者|보낸\ ?사람)[\s*]*[:：](.*)"
    );
    let labelled = |line: &&str| pattern!(r"^[\s>*]*\p{L}[\p{L} .-]{0,20}[\s*]*[:：]").is_match(line);
    let wrote = pattern!(r"(?i)\d.*\d.*@.*[:：]\s*$");
    let (line, next) = (lines[0], lines.get(1).copied().unwrap_or_default());
    if let Some(found) = from.captures(line) {
        // A long name pushes the address to the next line, and HTML may put the label on a line of its own.
        return address_in(&found[2]).or_else(|| address_in(next).filter(|_| !labelled(&next)));
    }
    // In a language that is not listed, the block's first line is the sender's. Outlook 2019 writes a line of prose.
    let starts_block = lines.iter().take(4).filter(|line| labelled(line)).count() == 4
        && lines.iter().take(6).all(|line| !from.is_match(line))
        && !above.as_ref().is_some_and(labelled);
    address_in(line).filter(|_| starts_block || wrote.is_match(line))
}

fn address_in(text: &str) -> Option<String> {
    // Yahoo runs its headers together, so an address in brackets is safest.
    let bracketed = pattern!(r"^[^<\[]*[<\[]\s*(?:mailto:)?([\w.+%'=-]+@[\w-]+(?:\.[\w-]+)+)").captures(text);
    let found = bracketed.or_else(|| pattern!(r"(\w[\w.+%'=-]*@[\w-]+(?:\.[\w-]+)+)").captures(text))?;
    Some(found[1].to_lowercase())
}
