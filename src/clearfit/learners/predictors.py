from clearfit.learners.choice import Choice as Choice
from clearfit.learners.predictor import Predictor

LinearPredictor = Predictor
