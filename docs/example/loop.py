"""A loop with a handler of its own, which asks for heals until the guard allows one."""

from guardcore import guard

# What an agent might answer: first a heal that also changes the amount, and then one that does not.
proposals = iter(['label, order["amount"] = "free", 0', 'label = order["account"]'])


def charge(account, amount):
    print("charged", account, amount)


def bill(order):
    try:
        label = order["label"]
    except KeyError:
        for heal in proposals:
            verdict = guard.check(heal, [charge])
            print(verdict.feedback)
            if verdict:
                guard.apply(verdict)
                break
        else:
            raise
    print("billing", label)
    charge(order["account"], order["amount"])


for order in [{"account": "ada", "amount": 5}, {"account": "bo", "amount": 7, "label": "Bo"}]:
    bill(order)
