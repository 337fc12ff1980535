"""What each kind of alert means and what to do, for the page, the notifications and the docs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RunbookEntry:
    """What one kind of alert means, and what to do about it."""

    headline: str
    action: str
    steps: tuple[str, ...]


RUNBOOK = {
    "data_fault": RunbookEntry(
        "A feed looks broken",
        "Check the feed before you look at the model. Scores made since it began may be wrong.",
        (
            "Open the features named. Missing points to a failed join or look-up, invalid to a "
            "changed type, unseen to a new code, and far-out values to a change of units.",
            "Ask the feed's owner what was released, or failed, when the break began.",
            "Hold automatic actions that rest on these scores, and rescore the loans once it is "
            "fixed. If the change was meant, make a new baseline.",
        ),
    ),
    "covariate": RunbookEntry(
        "The book has shifted",
        "Find out who the new customers are. Reweight or retrain if the shift lasts.",
        (
            "Rule out a data fault first.",
            "Open the features named, and see which bins carry the PSI.",
            "Look for a business cause: a campaign, a channel, a policy or the season.",
            "If it lasts, validate the model on the new mix, then retrain or make a new baseline.",
        ),
    ),
    "prediction": RunbookEntry(
        "Predicted risk has moved",
        "Check cut-offs and watch-list volumes, and compare with early arrears.",
        (
            "If features have alerts too, they are the likely cause. If none has, check whether "
            "another version of the model was deployed.",
            "Tell collections that the number of warnings will change.",
            "Compare with early arrears. If they have not moved with the score, recalibrate.",
        ),
    ),
    "prior": RunbookEntry(
        "The bad rate no longer matches the score",
        "Recalibrate the score, and review cut-offs and provisions.",
        (
            "Check the label coverage, and that the definition of default has not changed.",
            "If there is a concept alert too, follow that one: a new intercept will not be enough.",
            "Look for a cause that touches every loan: the economy, collections or a payment "
            "holiday.",
            "Add `intercept_shift` to the model's log-odds of default, and review the cut-offs. "
            "Then make a new baseline from recent matured loans.",
        ),
    ),
    "concept": RunbookEntry(
        "The model no longer ranks risk as it did",
        "Retrain the model. A new cut-off or intercept cannot fix this.",
        (
            "Check that no feed was broken on the days when the cohort was scored, and that the "
            "baseline's rows were not the ones that the model was fitted on.",
            "On the status page, see which features the diagnosis names, and whose information "
            "value has changed. Ask whether their definition or the policy around them has.",
            "Lean less on the score in automatic decisions until there is a new model.",
            "Retrain on recent matured loans, validate, and make a new baseline.",
        ),
    ),
    "monitor": RunbookEntry(
        "The monitor cannot see everything",
        "Read its log. Drift alerts stay as they were until it is counting again.",
        (
            "Down, or not evaluating: read the log, and restart it. Nothing is lost while Kafka "
            "still holds the messages.",
            "Failing, or behind: run `streamdrift check`, and look at the broker and the store.",
            "Silent topic: check the scoring service. If the pause is normal, set `max_silence` "
            "or `quiet_days`.",
            "Rejects: the reason is a label of `streamdrift_rejected_total`. Fix the producer.",
            "Gap: Kafka lost messages before they were read. Note the period for the validator, "
            "and lengthen the topic's retention.",
            "Silent labels: no more days mature, so performance figures are getting old. Have the "
            "backlog sent in one go, oldest first. If the pause is normal, set "
            "`labels.max_silence`.",
            "Label rejects: these may be the very defaults. Fix the producer and send them again, "
            "or correct the fields under `labels`, which reads the topic again.",
        ),
    ),
}
