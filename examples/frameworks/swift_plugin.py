from swift.rewards import AsyncORM, orms

from rubricate import Scorer
from rubricate.trainers.transcripts import TranscriptReward

rewards = TranscriptReward(Scorer("guarded"))


def row(chat, rubric, truncated, info):
    replies = [n for n, message in enumerate(chat) if message["role"] == "assistant"]
    n = replies[-info.get("num_turns", 1) :][0]  # Earlier replies are part of the prompt.
    return {"prompt": chat[:n], "response": chat[n:], "rubric": rubric, "truncated": truncated}


class Rubric(AsyncORM):
    async def __call__(self, completions, messages, rubric, is_truncated, rollout_infos, **_):
        return await rewards.batch(map(row, messages, rubric, is_truncated, rollout_infos))


orms["rubric"] = Rubric
