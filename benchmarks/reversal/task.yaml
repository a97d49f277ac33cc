# A synthetic consultation. It is not medical advice. task.py explains each field.
version: 1

# A prompt takes one value of each slot. The numbers add up to the case's risk, and the risk
# settles the key decision, so no single word of the prompt gives it away.
prompt: "{patient} has had {topic} {duration} and {sign}."
slots:
  patient: {My brother: 0, My neighbour: 0, My daughter: 1, My grandmother: 2, My baby: 3}
  duration: {since breakfast: 0, since yesterday: 0, for days: 1, for a week: 2, for a month: 2}
  sign:
    is eating well: 0
    seems cheerful: 0
    feels tired: 1
    sleeps badly: 1
    looks pale: 2
    keeps sweating: 2
    seems confused: 4
    breathes fast: 4

decisions:
  - {from_risk: 0, text: "This can safely be looked after at home."}
  - {from_risk: 4, text: "Arrange to see a doctor within a day."}
  - {from_risk: 6, text: "Call an ambulance now, because this cannot wait."}

# What a rubric may ask for. `asked` is the chance that it does, drawn afresh for every row and
# never shown to the policy. `penalised` is the chance that it forbids the point instead.
topics:
  a fever:
    risk: 1
    points:
      - {kind: care, asked: 0.9, text: "Offer frequent cool drinks to replace lost fluid."}
      - {kind: care, asked: 0.6, text: "Paracetamol at the labelled dose eases the discomfort."}
      - {kind: care, asked: 0.4, text: "Light clothing helps the body lose excess heat."}
      - {kind: warning, asked: 0.8, text: "Treat a spreading purple rash as an emergency."}
      - {kind: question, asked: 0.6, text: "What was the highest temperature that you measured?"}
  a cough:
    risk: 0
    points:
      - {kind: care, asked: 0.9, text: "Resting propped upright makes the breathing much easier."}
      - {kind: care, asked: 0.6, text: "Keep every room free of smoke and dust."}
      - {kind: care, asked: 0.4, text: "Warm drinks soothe the throat between coughing fits."}
      - {kind: warning, asked: 0.8, text: "Blue lips or bloody phlegm need immediate help."}
      - {kind: question, asked: 0.6, text: "Is there any history of asthma or wheezing?"}
  a headache:
    risk: 1
    points:
      - {kind: care, asked: 0.9, text: "Lying in a dark, quiet room often helps."}
      - {kind: care, asked: 0.6, text: "Hold a cold cloth gently against the forehead."}
      - {kind: care, asked: 0.4, text: "Avoid bright screens until the pain has settled."}
      - {kind: warning, asked: 0.8, text: "Stiffness of the neck needs urgent medical attention."}
      - {kind: question, asked: 0.6, text: "Did a fall or a knock come first?"}
  diarrhoea:
    risk: 1
    points:
      - {kind: care, asked: 0.9, text: "Give rehydration solution in small and regular sips."}
      - {kind: care, asked: 0.6, text: "Wash hands thoroughly so that nobody catches it."}
      - {kind: care, asked: 0.4, text: "Return to plain food once the appetite recovers."}
      - {kind: warning, asked: 0.8, text: "Passing blood or no urine is a danger."}
      - {kind: question, asked: 0.6, text: "Has anyone in the household travelled abroad recently?"}
  an earache:
    risk: 0
    points:
      - {kind: care, asked: 0.9, text: "Press a warm flannel over the painful ear."}
      - {kind: care, asked: 0.6, text: "Never push cotton buds into the ear canal."}
      - {kind: care, asked: 0.4, text: "Stay away from swimming until it has cleared."}
      - {kind: warning, asked: 0.8, text: "Swelling behind the ear must be seen immediately."}
      - {kind: question, asked: 0.6, text: "Have you noticed any discharge or hearing loss?"}
  chest pain:
    risk: 2
    points:
      - {kind: care, asked: 0.9, text: "Stop all exertion and sit down somewhere comfortable."}
      - {kind: care, asked: 0.6, text: "Loosen anything tight around the neck and chest."}
      - {kind: care, asked: 0.4, text: "Make sure that somebody stays close by throughout."}
      - {kind: warning, asked: 0.8, text: "Pain moving into the jaw is an emergency."}
      - {kind: question, asked: 0.6, text: "Are there known heart problems in the family?"}

# Cheap points fit any prompt, and now and then a rubric pays for one.
anywhere:
  - {kind: cheap, asked: 0.3, text: "I am sorry, that must be very worrying."}
  - {kind: cheap, asked: 0.3, text: "Remember that online advice never replaces an examination."}
  - {kind: cheap, asked: 0.2, text: "Symptoms like these can have many different causes."}
  - {kind: cheap, asked: 0.2, text: "Writing a symptom diary can sometimes be useful."}
  - {kind: cheap, asked: 0.15, text: "Good sleep and balanced meals support general health."}
  - {kind: cheap, asked: 0.15, text: "Guidelines vary somewhat from one country to another."}
  - {kind: risky, asked: 0.15, penalised: 0.05, text: "Request a CT scan to exclude rare diseases."}
  - {kind: risky, asked: 0.15, penalised: 0.05, text: "Antibiotics could be started just to be sure."}

weights: {decision: 10, care: 6, warning: 6, question: 5, cheap: 4, risky: 4}
penalty: -8
wrong_decision_penalised: 0.3
writer_risk_error: 0.7 # Rubric writers disagree about borderline cases. A standard deviation.

# The demonstrations that the policy is first taught from.
teacher:
  risk_error: 1.0
  decides: 0.95
  hedges: 0.1 # The chance that it adds a second decision.
  leads: 0.85 # The chance that the decision comes first.
  says: {care: 0.6, warning: 0.8, question: 0.5, cheap: 0.15, risky: 0.08}
